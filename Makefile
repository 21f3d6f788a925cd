PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test test-fast lint setup servers weights

# Draw the demo set and run every stage on it.
demo: .venv/installed
	$(BIN)/coalray demo runs/demo-data
	$(BIN)/coalray run runs/demo-data --out runs/demo --minutes 8
	@echo "First put coalray on your PATH: source $(BIN)/activate"

test: lint servers
	$(BIN)/pytest --durations=10

# Everything that needs no Ray and is quick.
test-fast: .venv/installed
	$(BIN)/pytest -q -m "not ray and not slow"

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# All the installing and fetching, so that `demo` and `test` then need no network.
setup: .venv/installed servers weights

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "coalray needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

servers:
	@command -v minio >/dev/null \
	  || { test -n "$(CONDA)" && "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge minio-server; } \
	  || echo "MinIO is not on PATH and conda could not install it, so the S3 tests will be skipped."

weights: .venv/installed
	$(BIN)/coalray fetch
