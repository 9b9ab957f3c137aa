PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all bench

# Ten tasks on all eleven axes at two levels, then the report.
demo: $(VENV)/installed
	$(BIN)/libero-rig run baseline --out runs/demo --suite libero_spatial --episodes 230
	$(BIN)/libero-rig report runs/demo --html runs/demo.html

test: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

test-all:
	$(MAKE) test PYTEST_FLAGS=--slow

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.speed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[pdf,ray]' --group dev
	touch $@
