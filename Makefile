PYTHON ?= python3
BIN := .venv/bin
# Arguments for pytest or the benchmarks, as in `make bench ARGS=--quick`.
ARGS ?=

EXTRAS_base :=
EXTRAS_test := [postgres,mysql,jdbc,odbc,excel,hive,iceberg,s3,notebook,test]
EXTRAS_lint := [postgres,mysql,jdbc,odbc,excel,hive,iceberg,s3,notebook,test,lint]
EXTRAS_bench := [postgres,mysql,jdbc,hive,iceberg,s3,bench]
EXTRAS_notebook := [postgres,mysql,iceberg,notebook]

# The servers' scripts need only the standard library.
SERVICES = $(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m tests.services

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help demo test lint bench notebook services services-stop
.PRECIOUS: .venv/installed-%

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1:/p' Makefile | awk -F: '{ printf "%-20s %s\n", $$1, $$2 }'

demo: .venv/installed-base ## Run both headline jobs on SQLite and the local disk
	$(BIN)/etl demo

test: .venv/installed-test ## Run the tests, with each server that is installed
	$(BIN)/python -m tests.services run $(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/installed-lint ## Check style, types and the order of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict etl
	$(BIN)/lint-imports

bench: .venv/installed-bench ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

notebook: .venv/installed-notebook ## Open JupyterLab on notebooks/
	$(BIN)/jupyter lab notebooks $(ARGS)

services: ## Start the databases, HDFS, S3, the catalogs and Spark on loopback, and write .services/env
	@$(SERVICES) start

services-stop: ## Stop them, and keep their data
	@$(SERVICES) stop

$(BIN)/python:
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/installed-%: pyproject.toml | $(BIN)/python
	@$(BIN)/python -c 'import pip' 2>/dev/null || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS_$*)'
	@touch $@
