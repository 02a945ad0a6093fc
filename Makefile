# Every target sets up the virtual environment that it needs. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
# Extra arguments for pytest, as in `make test ARGS="-k cast -x"`.
ARGS ?=

BIN := $(VENV)/bin
# The tests that need PyTorch and other large packages share this environment.
FRAMEWORKS := .venv-frameworks
OLDEST := .venv-oldest
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: help demo test test-slow test-cpus test-interop test-opencl test-package test-oldest \
	lint format clean

help:
	@sed -n 's/^\([a-z-]*\):.* ## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "%-14s %s\n", $$1, $$2}'

demo: $(VENV)/.installed ## Run the quickstart
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.with-test ## Run the main test suite
	$(BIN)/python -m pytest $(ARGS)

test-slow: $(VENV)/.with-test ## Test every kernel, huge arrays and a million calls (needs 12 GiB of memory)
	$(BIN)/python -m pytest -m slow $(ARGS)

# The property tests hold every Numba kernel to the reference's bits.
COMPILED_TESTS = $(BIN)/python -m pytest tests/compiled tests/ops/test_agreement.py $(ARGS)
AVX2 := +avx,+avx2,+bmi,+bmi2,+f16c,+fma

test-cpus: $(VENV)/.with-test ## Test the Numba back end with bounds checks, and as built for older CPUs
	NUMBA_BOUNDSCHECK=1 $(COMPILED_TESTS)
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(COMPILED_TESTS)
ifeq ($(shell uname -m),x86_64)
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=$(AVX2) $(COMPILED_TESTS)
	@# Without AVX2, the quick paths are built from portable parts, as on Arm.
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=+avx,+f16c,+fma \
		$(BIN)/python -m pytest tests/compiled/test_shortcuts.py
endif

test-interop: $(FRAMEWORKS)/.for-interop ## Test with PyTorch, JAX, Paddle and Dask
	$(FRAMEWORKS)/bin/python -m pytest tests/interop $(ARGS)

# The plug-in gets an environment of its own, so that it adds no device to the other tests.
test-opencl: $(VENV)/.with-dev ## Install, type-check and test the OpenCL example
	$(MAKE) VENV=.venv-opencl .venv-opencl/.with-test
	.venv-opencl/bin/python $(PIP) ./examples/opyard-opencl
	$(BIN)/mypy --python-executable .venv-opencl/bin/python examples/opyard-opencl/opyard_opencl
	.venv-opencl/bin/python -m pytest examples/opyard-opencl/tests $(ARGS)

test-package: $(VENV)/.with-test $(VENV)/.with-dev ## Build, install and use the package from outside
	$(BIN)/python -m pytest tests/packaging $(ARGS)

test-oldest: $(OLDEST)/.installed ## Run the main suite on the oldest dependencies admitted
	$(OLDEST)/bin/python -m pytest $(ARGS)

lint: $(VENV)/.with-dev $(VENV)/.with-test $(VENV)/.with-examples ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy opyard
	$(BIN)/mypy examples/*.py benchmarks

format: $(VENV)/.with-dev ## Reformat the code
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

clean: ## Remove the environments and build products
	rm -rf .venv .venv-* build dist *.egg-info

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(PIP) --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/python $(PIP) --editable ".[$*]"
	touch $@

$(FRAMEWORKS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python $(PIP) --editable ".[test,hub]" torch==2.13.0
	touch $@

$(FRAMEWORKS)/.for-%: tests/%/requirements.txt $(FRAMEWORKS)/.installed
	$(FRAMEWORKS)/bin/python $(PIP) --requirement $<
	touch $@

$(OLDEST)/.installed: $(VENV)/.with-dev
	$(PYTHON) -m venv --clear $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable ".[test]"
	touch $@

-include benchmarks/bench.mk $(wildcard tests/*/*.mk)
