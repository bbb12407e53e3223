# Each target first installs what it needs into .venv. ARGS goes to the program that it runs.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: study trial test lint benchmark floors new-venv

study: .venv/installed
	$(BIN)/aqcfa run $(ARGS)

trial: .venv/installed
	$(BIN)/aqcfa run --configfile config/trial.yaml $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint

# The tests, under the oldest version of each library that pyproject.toml allows.
floors: .venv/installed
	$(BIN)/python -m venv --clear .venv/floors
	sed -n 's/^ *"\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv/floors/oldest.txt
	.venv/floors/bin/python -m pip install --quiet --constraint .venv/floors/oldest.txt --editable ".[test]"
	.venv/floors/bin/pytest $(ARGS)

benchmark: .venv/installed-benchmark
	$(BIN)/python benchmarks/against_mirt.py $(ARGS)

# An environment whose Python is too old, or gone, is made anew.
RECENT := import sys; sys.version_info >= (3, 11) or sys.exit("aqcfa needs Python 3.11 or newer. Name one: make PYTHON=python3.12")
UNUSABLE := $(shell $(BIN)/python -c '$(RECENT)' >/dev/null 2>&1 || echo new-venv)

new-venv:
	@$(PYTHON) -c '$(RECENT)'
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml $(UNUSABLE)
	$(BIN)/python -c 'import pip' 2>/dev/null || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
