# SPDX-License-Identifier: Apache-2.0
# Tests against real servers. docs/promises.md says what each is there to show.

# These tests mostly wait, so far more of them than cores can run at once.
TEST_JOBS ?= 12
SOAK_JOBS ?= 8
PYTEST = AKA_BUILD=$(abspath $(BUILD)) APXS=$(APXS) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)

.PHONY: test check check-live soak check-soak check-root check-discovery check-upgrade

test:
	scripts/install-deps build test operator http1
	$(MAKE) check

check: unit check-live

PRELOADS = $(BUILD)/tests/blank_tcp_info.so

check-live: all $(BUILD)/crowd $(BUILD)/tests/deny-memfd $(PRELOADS)
	$(PYTEST) -n $(TEST_JOBS) tests/live tests/bench/test_crowd.py

soak:
	scripts/install-deps build test soak browsers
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
check-upgrade: all $(BUILD)/0.1.0/build/akactl
	$(PYTEST) -n $(TEST_JOBS) tests/upgrade

$(BUILD)/0.1.0/build/akactl:
	mkdir -p $(BUILD)/0.1.0
	git archive --output=$(BUILD)/0.1.0/source.tar 9e6c838
	tar -C $(BUILD)/0.1.0 -xf $(BUILD)/0.1.0/source.tar
	$(MAKE) -C $(BUILD)/0.1.0 BUILD=build APXS=$(APXS) module akactl

$(PRELOADS): $(BUILD)/tests/%.so: tests/support/programs/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $< -ldl

$(BUILD)/tests/deny-memfd: tests/support/programs/deny_memfd.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<
