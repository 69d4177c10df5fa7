PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint postgres

install: .venv/.installed

# The tested release of torch goes first; the package itself allows a range.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/codes tune demo --budget 3m --out demo.safetensors
	$(BIN)/codes evaluate demo.safetensors demo

test: install postgres
	$(BIN)/pytest $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where the system has no PostgreSQL, take conda-forge's. Without either, its tests skip.
postgres: install
	@$(BIN)/python -m tests.support.postgres || { \
		conda=$$(command -v micromamba || command -v mamba || command -v conda) && \
		"$$conda" create --yes --quiet --prefix "$(CURDIR)/.postgres" \
			--override-channels --channel conda-forge postgresql; } || true
