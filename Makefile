PYTHON_VERSION := $(shell cat .python-version)
# Where uv has installed that version, it need not be on PATH.
PYTHON ?= $(shell uv python find --system --no-project $(PYTHON_VERSION) 2>/dev/null || echo python$(PYTHON_VERSION))
VENV := .venv
BIN := $(VENV)/bin
PRINT_VERSION := -c 'import sys; print(*sys.version_info[:2], sep=".")'
# Each core has a process of its own, so BLAS's threads would only compete.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal -p no:benchmark

.PHONY: demo test test-slow lint bench gpu-check check-python

demo: $(VENV)/.installed
	$(BIN)/gpuscore demo

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A core type set for the sake of an old OpenBLAS would slow the floor and the peers, and flatter the ratios.
bench: $(VENV)/.dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest benchmarks -q --benchmark-quiet $(ARGS)

# Installs nothing: it takes the first interpreter that has CuPy.
gpu-check:
	$(shell for python in $(BIN)/python $(PYTHON); do $$python -c 'import cupy' 2>/dev/null && echo $$python && exit; done; echo python3) -m benchmarks.gpu_check $(ARGS)

check-python:
	@$(PYTHON) $(PRINT_VERSION) >/dev/null 2>&1 || { \
	    echo "Cannot run $(PYTHON). Install Python $(PYTHON_VERSION), such as with 'uv python install $(PYTHON_VERSION)' or 'pyenv install $(PYTHON_VERSION)'."; \
	    echo "Or name another interpreter: 'make demo PYTHON=python3' needs 3.12 or later, and 'make test' 3.12 to $(PYTHON_VERSION)."; \
	    exit 1; } >&2

# The environment is created anew if it is absent, broken, or of another Python version.
ifneq ($(shell $(BIN)/python $(PRINT_VERSION) 2>/dev/null || echo absent),$(shell $(PYTHON) $(PRINT_VERSION) 2>/dev/null))
$(VENV)/pyvenv.cfg: check-python
endif
$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv --clear $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[dev,compile-cuda13]'
	touch $@
