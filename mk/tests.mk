# SPDX-License-Identifier: Apache-2.0
# Tests against real servers. docs/development.md says what each suite shows.

# These tests mostly wait, so far more of them than cores can run at once.
TEST_JOBS ?= 12
SOAK_JOBS ?= 8
PYTEST = AKA_BUILD=$(abspath $(BUILD)) APXS=$(APXS) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)

.PHONY: test test-packages check check-live live-programs soak check-soak check-root \
	check-discovery check-upgrade old-release check-gateways

# Each step is a make of its own, so that -j cannot start one before the last ends.
test: test-packages
	@echo 'Building...'
	@$(MAKE) -s $(JOBS) unit-programs live-programs
	@$(MAKE) --no-print-directory check

test-packages:
	scripts/install-deps build test operator http1

check: unit
	@$(MAKE) --no-print-directory check-live

PRELOADS = $(BUILD)/tests/blank_tcp_info.so
LIVE_TESTS ?= tests/live $(wildcard tests/bench/test_*.py)

live-programs: all $(BUILD)/crowd $(BUILD)/tests/deny-memfd $(PRELOADS)

check-live: live-programs
	$(PYTEST) -n $(TEST_JOBS) $(LIVE_TESTS)

# A machine has a gateway for every four CPUs. AKA_GATEWAYS overrides that count.
check-gateways:
	AKA_GATEWAYS=4 $(MAKE) --no-print-directory check-live

soak:
	scripts/install-deps build test soak browsers wordpress
	$(MAKE) check-soak

# The memory tests use all the CPU they get, which would spoil the others' figures.
check-soak: all $(BUILD)/crowd $(BUILD)/tests/deny-memfd
	$(PYTEST) -n $(SOAK_JOBS) tests/soak --ignore tests/soak/test_memory.py \
	    --ignore tests/soak/test_oom.py
	$(PYTEST) -n 2 tests/soak/test_oom.py
	$(PYTEST) -n 3 tests/soak/test_memory.py

# Quick tests that are kept out of `make test` because they need root.
check-root: all
	$(PYTEST) -n $(TEST_JOBS) tests/root

check-discovery: all
	$(PYTEST) tests/root/test_discovery.py

# Needs the repository's history, which a tarball lacks.
OLD_COMMIT = 03a8270
OLD = $(BUILD)/0.3.0

check-upgrade: all old-release
	$(PYTEST) -n 4 tests/upgrade

old-release: $(OLD)/build/akactl

$(OLD)/build/akactl:
	mkdir -p $(OLD)
	git archive --output=$(OLD)/source.tar $(OLD_COMMIT)
	tar -C $(OLD) -xf $(OLD)/source.tar
	$(MAKE) -s -C $(OLD) BUILD=build APXS=$(APXS) LTO= CFLAGS=-O0 module akactl

$(PRELOADS): $(BUILD)/tests/%.so: tests/support/programs/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $< -ldl

$(BUILD)/tests/deny-memfd: tests/support/programs/deny_memfd.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<
