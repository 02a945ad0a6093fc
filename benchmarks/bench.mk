# Included by the Makefile. Pass options as in `make bench ARGS="--op cast"`.

BENCH := .venv-bench

.PHONY: bench

bench: $(BENCH)/.installed ## Time every op beside other libraries (needs a C++ compiler)
	$(BENCH)/bin/python -m benchmarks $(ARGS)

$(BENCH)/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/python $(PIP) --editable . --requirement benchmarks/requirements.txt
	touch $@
