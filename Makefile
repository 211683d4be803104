PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export NO_MKDOCS_2_WARNING := 1

.PHONY: serve site test lint

serve: $(VENV)/.ready
	$(BIN)/mkdocs serve $(ARGS)

site: $(VENV)/.ready
	$(BIN)/mkdocs build --strict

# Tests start many processes, and each would compile the source again where Python may not keep it.
test: $(VENV)/.ready
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto $(ARGS)

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Layerbook needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
