PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TESTS ?= tests

ENGINE_VERSION := 1.3.0
ENGINE_ROOT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/queen-supervisor/queen-engine-$(ENGINE_VERSION)
QUEEN_ENGINE ?= $(ENGINE_ROOT)/bin/queen
# Where the program is missing, the tests that need it skip.
export QUEEN_ENGINE

.PHONY: demo test test-laravel13 real-broker test-real-broker lint chaos bench release

demo: $(VENV)/worker
	$(BIN)/queen-dev demo

test: $(VENV)/test
	$(BIN)/python -m twisted.trial -j4 $(TESTS)

# Debian's unstable suite moves, so this is no part of `test`. Remove build/laravel13 to fetch it afresh.
test-laravel13: TESTS = tests.laravel
test-laravel13: $(VENV)/test
	test -x build/laravel13/bin/php || $(BIN)/python -m tests.laravel.fetch_laravel13 build/laravel13
	PATH="$(CURDIR)/build/laravel13/bin:$$PATH" $(BIN)/python -m twisted.trial -j4 $(TESTS)

# Upstream's broker, built outside the checkout. It takes a few minutes and Rust 1.88.
real-broker:
	test -x "$(QUEEN_ENGINE)" || cargo install queen-engine --version $(ENGINE_VERSION) --locked --root "$(ENGINE_ROOT)"

# A test that needs the stand-in's counters or bad days skips.
test-real-broker: TESTS = tests.contract tests.worker tests.django tests.laravel tests.cli.test_dead_letters \
	tests.master.test_failing_jobs tests.master.test_fleet tests.chaos
test-real-broker: real-broker $(VENV)/test
	TEST_BROKER=real $(BIN)/python -m twisted.trial -j4 $(TESTS)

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
