PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-bounds test-upstream bench

demo: .venv/.installed
	$(BIN)/briskit demo

test: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --dist loadfile

test-bounds: .venv/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto --dist loadfile

# ONLY picks modules by name, as in: make test-upstream ONLY=tree
test-upstream: .venv/.installed-dev
	$(BIN)/python -m upstream $(ONLY) -n auto

# ONLY picks workloads by name, and DATA is the folder of data sets.
bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev,deep,distributed]"
	touch $@

.venv/.installed-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[bench,deep,distributed]"
	touch $@
