PYTHON ?= python3
BIN := .venv/bin
# Wheels first: the newest Pythia has none for some Pythons, and takes 20 minutes to compile.
PIP := $(BIN)/python -m pip install --quiet --prefer-binary --constraint constraints.txt

.PHONY: demo test lint docs pictures pretrained install

demo: .venv/installed
	$(BIN)/hepnn train workflows/quickstart.yaml --overwrite

# One torch thread each, since they would spin while they wait for the other process's core.
# OMP_NUM_THREADS would also stop hepnn's own threads, which are to be tested.
test: .venv/installed-dev
	MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Trains the manual's examples again. The report's screenshot needs chromium.
pictures: .venv/installed-dev
	$(BIN)/python docs/make_pictures.py

pretrained: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python pretraining/train.py

install: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@
