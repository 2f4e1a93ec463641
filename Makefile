# Needs Python 3.11 or later, git and make. `make PYTHON=/path/to/python3 install` picks the interpreter.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)

# The shell expands these, so that a space in HOME does no harm.
APP = "$$HOME/.local/share/neosiand"
BIN = "$$HOME/.local/bin"
CTL = $(APP)/bin/neosianctl
PIP = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
BUILD = --build-constraint constraints.txt

# A recent pip writes console scripts that do not import `re`, which shortens each command's start.
define environment
	@test -n "$(PYTHON)" || { echo "neosiand needs Python 3.11 or later; name one with PYTHON=..." >&2; exit 1; }
	@$(1)/bin/python -m pip --version >/dev/null 2>&1 || "$(PYTHON)" -m venv --clear $(1)
	@$(1)/bin/python $(PIP) pip
endef

.PHONY: help install test lint bench tools pins

help:
	@echo "make install  Install or upgrade for this user, start the daemon and connect clients"
	@echo "make test     Run the tests"
	@echo "make lint     Check style, types and the direction of imports"
	@echo "make bench    Measure speed"
	@echo "make pins     Write constraints.txt again from pyproject.toml"

install:
	@echo "Installing neosiand in" $(APP)
	$(call environment,$(APP))
	@$(APP)/bin/python $(PIP) $(BUILD) --compile '.[semantic]'
	@mkdir -p $(BIN)
	@ln -sf $(CTL) $(APP)/bin/neosiand $(BIN)
	@$(CTL) setup --write --service-only
	@$(CTL) daemon restart
	@if [ -t 0 ] && [ -t 1 ] && $(call any_client,installed); then $(CTL) setup --write --no-service || true; fi
	@echo && $(CTL) status
	@$(call any_client,hooks_present) || { echo && $(CTL) demo && echo && \
		echo "No client is connected. To connect one, run: neosianctl setup --write"; }
	@case ":$$PATH:" in *:$(BIN):*) ;; *) echo $(BIN) 'is not on PATH. Add to your shell profile:' \
		'export PATH="$$HOME/.local/bin:$$PATH"';; esac

any_client = $(CTL) status --json | \
	$(APP)/bin/python -I -c 'import json, sys; sys.exit(not any(row["$(1)"] for row in json.load(sys.stdin)["clients"]))'

.venv/ready: pyproject.toml constraints.txt
	@echo "Installing the development environment in .venv"
	$(call environment,.venv)
	@.venv/bin/python $(PIP) $(BUILD) --editable '.[dev]'
	@touch $@

tools: .venv/ready
	.venv/bin/python -m tests.support.tools

test: tools
	.venv/bin/python -m pytest -n 2 -rsfE

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: tools
	.venv/bin/python -m tests.bench

# Run it with the oldest Python that is supported. `editables` is what hatchling needs for an editable install.
pins:
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && "$(PYTHON)" -m venv "$$scratch" && \
	"$$scratch/bin/python" -m pip install --quiet --upgrade pip hatchling editables '.[dev]' && \
	"$$scratch/bin/python" -m pip list --format freeze --exclude neosiand --exclude setuptools > constraints.txt
