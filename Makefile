PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TESTS ?= tests

.PHONY: demo test test-laravel13 lint chaos bench release

demo: $(VENV)/worker
	$(BIN)/queen-dev demo

test: $(VENV)/test
	$(BIN)/python -m twisted.trial -j4 $(TESTS)

# Debian's unstable suite moves, so this is no part of `test`. Remove build/laravel13 to fetch it afresh.
test-laravel13: TESTS = tests.laravel
test-laravel13: $(VENV)/test
	test -x build/laravel13/bin/php || $(BIN)/python -m tests.laravel.fetch_laravel13 build/laravel13
	PATH="$(CURDIR)/build/laravel13/bin:$$PATH" $(BIN)/python -m twisted.trial -j4 $(TESTS)

lint: $(VENV)/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

chaos: $(VENV)/test
	$(BIN)/python -m tests.chaos.run

bench: $(VENV)/test $(VENV)/bench
	$(BIN)/python -m bench.peers
	$(BIN)/python -m bench.worker_peers

release:
	$(PYTHON) packaging/build_release.py --pins=$(or $(PINS),keep)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a target installs only what it needs.
$(VENV)/%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[worker,$*]'
	touch $@
