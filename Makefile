# Needs Python 3.11 or later, make, and Node 20 or later. All else is installed into this folder.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -q

.PHONY: help run install test test-postgres test-live conformance check format migration lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

run: install ## Start the demo
	@exec $(BIN)/deputize demo $(ARGS)

install: .venv/.installed ## Install the service into .venv

test: test-tools ## Run the tests, on SQLite
	$(PYTEST) $(ARGS)

test-postgres: test-tools ## Run the tests on a throwaway PostgreSQL and Redis, which must be installed
	scripts/with-postgres $(PYTEST) $(ARGS)

test-live: test-tools ## Do the main job on the real model that DEPUTIZE_DEFAULT_MODEL names
	$(BIN)/pytest -m live -s tests/end_to_end

conformance: test-tools ## Run the official MCP conformance suite (needs Node 22 or later, or micromamba)
	$(BIN)/pytest -m conformance -q tests/conformance $(ARGS)

check: install ## Lint, check types, and check the layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Fix what the linter can
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

migration: install ## Write a migration for changed models: make migration NAME="Add quotas"
	$(BIN)/python scripts/new_migration.py "$(NAME)"
	$(BIN)/ruff format alembic

lock: $(UV) ## Pin the dependencies in pyproject.toml
	$(UV) export --quiet --no-emit-project --no-hashes --no-header --no-annotate --output-file requirements.lock

.PHONY: test-tools
test-tools: install .tools/fastmcp/.installed tests/interop/node_modules/.installed

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/.installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/uv/bin/python .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --requirement requirements.lock --editable .
	@touch $@

.tools/fastmcp/.installed: tests/interop/requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/uv/bin/python .tools/fastmcp
	$(UV) pip install --quiet --compile-bytecode --python .tools/fastmcp --requirement $<
	@touch $@

tests/interop/node_modules/.installed: tests/interop/package-lock.json
	npm ci --prefix tests/interop --no-audit --no-fund --loglevel error
	@touch $@
