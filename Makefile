# Every target sets up the virtual environment that it needs. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
# Extra arguments for pytest, as in `make test ARGS="-k cast -x"`.
ARGS ?=
# How many processes run the tests. With 0 they run in pytest's own, as a debugger needs.
WORKERS ?= auto

# The tests start hundreds of processes, each of which would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
# The tests that need PyTorch and other large packages share this environment.
FRAMEWORKS := .venv-frameworks
C_SDK := examples/opyard-c-sdk
OLDEST := .venv-oldest
OPENCL := .venv-opencl
POCL := .venv-pocl
# The folder that lists the OpenCL drivers to test on. A system's own is /etc/OpenCL/vendors.
OPENCL_VENDORS ?= $(POCL)/etc/OpenCL/vendors

PIP := -m pip install --quiet --disable-pip-version-check
# This is followed by an environment, and by what to install in it.
INSTALL := $(BIN)/uv pip install --quiet --python
TORCH := torch==2.13.0
CHECK_EXAMPLE := $(BIN)/mypy --strict --follow-imports silent
PYTEST := -m pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal

.PHONY: help demo test test-slow test-cpus test-bounds test-generic test-avx2 test-portable \
	test-interop test-opencl test-c-sdk test-package test-oldest lint format environments clean

help:
	@sed -n 's/^\([a-z-]*\):.* ## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "%-15s %s\n", $$1, $$2}'

demo: $(VENV)/.installed ## Run the quickstart
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.with-test ## Run the main test suite
	$(BIN)/python $(PYTEST) $(ARGS)

test-slow: $(VENV)/.with-test ## Test every kernel, huge arrays and a million calls (needs 12 GiB of memory)
	$(BIN)/python -m pytest -m slow $(ARGS)

# The property tests hold every Numba kernel to the reference's bits.
COMPILED_TESTS = $(BIN)/python $(PYTEST) tests/compiled tests/model_kernels \
	tests/ops/test_agreement.py $(ARGS)

test-cpus: test-bounds test-generic test-avx2 test-portable ## Test the Numba back end with bounds checks, and as built for older CPUs

test-bounds: $(VENV)/.with-test
	NUMBA_BOUNDSCHECK=1 $(COMPILED_TESTS)

test-generic: $(VENV)/.with-test
	NUMBA_CPU_NAME=generic $(COMPILED_TESTS)

ifeq ($(shell uname -m),x86_64)
test-avx2: $(VENV)/.with-test
	NUMBA_CPU_NAME=haswell $(COMPILED_TESTS)

# Without AVX2, the quick paths are built from portable parts, as on Arm.
test-portable: $(VENV)/.with-test
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=+avx,+f16c,+fma \
		$(BIN)/python -m pytest tests/compiled/test_shortcuts.py $(ARGS)
endif

test-interop: $(FRAMEWORKS)/.for-interop ## Test with PyTorch, JAX, Paddle and Dask
	$(FRAMEWORKS)/bin/python -m pytest tests/interop $(ARGS)

test-opencl: $(OPENCL)/.installed $(OPENCL_VENDORS) $(VENV)/.with-dev ## Type-check and test the OpenCL example (needs micromamba)
	$(CHECK_EXAMPLE) --cache-dir $(OPENCL)/mypy --python-executable $(OPENCL)/bin/python \
		examples/opyard-opencl/opyard_opencl
	OCL_ICD_VENDORS="$(abspath $(OPENCL_VENDORS))" \
		$(OPENCL)/bin/python -m pytest examples/opyard-opencl/tests $(ARGS)

test-c-sdk: $(FRAMEWORKS)/.installed $(VENV)/.with-dev ## Build, type-check and test the C SDK example (needs a C compiler)
	$(MAKE) --directory $(C_SDK)/sdk
	$(CHECK_EXAMPLE) --cache-dir $(FRAMEWORKS)/mypy $(C_SDK)/*.py
	$(FRAMEWORKS)/bin/python -m pytest $(C_SDK)/tests $(ARGS)

test-package: $(VENV)/.with-test $(VENV)/.with-dev ## Build, install and use the package from outside
	$(BIN)/python -m pytest tests/packaging $(ARGS)

test-oldest: $(OLDEST)/.installed ## Run the main suite on the oldest dependencies admitted
	$(OLDEST)/bin/python $(PYTEST) $(ARGS)

lint: $(VENV)/.with-dev $(VENV)/.with-test $(VENV)/.with-hub ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict opyard
	$(BIN)/mypy --strict examples/*.py benchmarks

format: $(VENV)/.with-dev ## Reformat the code
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

# Everything that the tests need, so that several targets can then run at once.
environments: $(VENV)/.with-dev $(VENV)/.with-test $(VENV)/.with-hub $(OLDEST)/.installed \
	$(OPENCL)/.installed $(OPENCL_VENDORS) \
	$(patsubst tests/%/requirements.txt,$(FRAMEWORKS)/.for-%,$(wildcard tests/*/requirements.txt))

clean: ## Remove the environments and build products
	rm -rf .venv .venv-* build dist *.egg-info $(C_SDK)/sdk/*.so

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(PIP) uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) $(VENV) --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(INSTALL) $(VENV) --editable ".[$*]"
	touch $@

# pip installs PyTorch, because only pip's settings can lead to the much smaller CPU build.
$(FRAMEWORKS)/.installed: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python $(PIP) --no-deps --no-compile $(TORCH)
	$(INSTALL) $(FRAMEWORKS) --editable ".[test,torch,hub]" transformers
	touch $@

$(FRAMEWORKS)/.for-%: tests/%/requirements.txt $(FRAMEWORKS)/.installed
	$(INSTALL) $(FRAMEWORKS) --editable ".[test,torch,hub]" --requirement $<
	touch $@

$(OLDEST)/.installed: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv --clear --without-pip $(OLDEST)
	$(INSTALL) $(OLDEST) --resolution lowest-direct --editable ".[test]"
	touch $@

# The plug-in gets an environment of its own, so that it adds no device to the other tests.
$(OPENCL)/.installed: pyproject.toml $(wildcard examples/opyard-opencl/*.toml examples/opyard-opencl/opyard_opencl/*.*) | $(BIN)/uv
	$(PYTHON) -m venv --clear --without-pip $(OPENCL)
	$(INSTALL) $(OPENCL) --editable ".[test]" ./examples/opyard-opencl --reinstall-package opyard-opencl
	touch $@

# PoCL is an OpenCL driver for CPUs. The one that pip installs can't compile for recent ones.
$(POCL)/etc/OpenCL/vendors:
	@command -v micromamba >/dev/null || { \
		echo "The OpenCL tests need a driver. Install micromamba, and make will fetch PoCL with it."; \
		echo "Or use a driver that you have: make test-opencl OPENCL_VENDORS=/etc/OpenCL/vendors"; \
		exit 1; } >&2
	micromamba create --quiet --yes --prefix "$(abspath $(POCL))" --channel conda-forge "pocl-cpu>=7.1"

-include benchmarks/bench.mk $(wildcard tests/*/*.mk)
