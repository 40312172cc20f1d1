PYTHON ?= python3
BIN := .venv/bin
# Wheels first: the newest Pythia has none for some Pythons, and takes 20 minutes to compile.
PIP := $(BIN)/python -m pip install --quiet --prefer-binary --constraint constraints.txt

.PHONY: demo test lint install

demo: .venv/installed
	$(BIN)/hepnn train workflows/quickstart.yaml --overwrite

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@
