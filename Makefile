PYTHON ?= python3
LEROBOT_PYTHON ?= python3.12
OLD_PYTHON ?= python3.8
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# Other people's scripts run in environments of their own, which have no libero-rig.
OTHERS := $(abspath $(VENV))/others
OTHERS_INSTALLED := $(foreach name,lerobot vla-eval numpy-only,$(OTHERS)/$(name)/installed)
WITH_OTHERS := LIBERO_RIG_TEST_ENVIRONMENTS=$(OTHERS) SCRIPT_PYTHON=$(OTHERS)/numpy-only/bin/python
WEIGHTS_DIGEST = $(shell $(BIN)/python -c "import hashlib, sys; \
	print(hashlib.file_digest(sys.stdin.buffer, 'sha256').hexdigest())" < src/libero_rig/data/baseline.npz)

# The tests start hundreds of processes, which would each compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-folder test lint pytest test-integration test-all bench

# Ten tasks on all eleven axes at two levels, then the report.
demo: demo-folder
	$(BIN)/libero-rig run baseline --out runs/demo --suite libero_spatial --episodes 230
	$(BIN)/libero-rig report runs/demo --html runs/demo.html

# A folder holds one policy, so a demo that other weights filled is set aside.
demo-folder: $(VENV)/installed
	@if [ -d runs/demo ] && ! grep -qs $(WEIGHTS_DIGEST) runs/demo/run.json; then \
		mv -v runs/demo runs/demo-until-$$(date +%Y%m%d-%H%M%S); fi

test: lint pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: $(VENV)/installed-dev
	$(PYTEST)

test-integration: $(VENV)/installed-integration $(OTHERS_INSTALLED)
	$(WITH_OTHERS) $(PYTEST) --tier integration

test-all: lint $(VENV)/installed-integration $(OTHERS_INSTALLED)
	$(WITH_OTHERS) $(PYTEST) --tier quick --tier integration --tier sweep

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

$(VENV)/installed-integration: $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet --group integration
	$(BIN)/python -m pip install --quiet --no-deps --group peers
	touch $@

# pyenv offers a version's command only while that version is chosen.
$(OTHERS)/lerobot/installed: $(VENV)/installed
	PYENV_VERSION=3.12 $(LEROBOT_PYTHON) -m venv --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D) install --quiet --no-compile --group lerobot
	touch $@

$(OTHERS)/%/installed: tests/integrations/%.txt
	PYENV_VERSION=3.8 $(OLD_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --no-deps --requirement $<
	touch $@
