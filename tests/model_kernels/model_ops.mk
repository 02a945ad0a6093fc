# Included by the Makefile. It shares the environment of `make bench`.

.PHONY: bench-model-ops

bench-model-ops: .venv-bench/.installed ## Time the model ops beside other libraries (needs a C++ compiler)
	.venv-bench/bin/python -m benchmarks.model_ops $(ARGS)
