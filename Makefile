PYTHON ?= python3
BIN := .venv/bin

# Without an NVIDIA GPU, torch is held at the release in constraints-cpu.txt, which says how to get its small build.
CONSTRAINTS := $(shell nvidia-smi --list-gpus >/dev/null 2>&1 || echo --constraint constraints-cpu.txt)

.PHONY: install demo test lint bench wheel release-check

install: .venv/.installed

demo: install
	$(BIN)/tppnri demo

test: .venv/.installed-dev
	$(BIN)/python -m pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-dev
	$(BIN)/python -m pytest benchmarks --benchmark-columns=min,median,rounds

wheel:
	$(PYTHON) release/distributions.py

release-check: .venv/.installed-dev
	TPPNRI_ALL_TARGETS=1 $(BIN)/python -m pytest tests/cuda $(wildcard tests/kernels/test_*.py) tests/kernels/check_targets.py release

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tppnri needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

SOURCES := pyproject.toml setup.py $(shell find csrc -type f)

# A failed kernel build does not fail the install, so the last line says which backend is there.
define install
	$(BIN)/python -m pip install $(CONSTRAINTS) --editable "$(1)"
	@$(BIN)/python -c 'from tppnri.ops.cpu import why_unavailable as why; print(f"The CPU kernel is missing, so tppnri will be much slower: {why()}." if why() else "The CPU kernel is ready.")'
endef

.venv/.installed: $(SOURCES) | $(BIN)/python
	$(call install,.)
	@touch $@

.venv/.installed-dev: $(SOURCES) | $(BIN)/python
	$(call install,.[dev])
	@touch $@ .venv/.installed
