# Tests against real servers. docs/promises.md says what each is there to show.

# These tests mostly wait, so far more of them than cores can run at once.
TEST_JOBS ?= 12
SOAK_JOBS ?= 8
PYTEST = AKA_BUILD=$(abspath $(BUILD)) APXS=$(APXS) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)

.PHONY: test check check-live soak check-soak check-discovery

test:
	scripts/install-deps build test operator http1
	$(MAKE) check

check: unit check-live

check-live: all $(BUILD)/crowd $(BUILD)/tests/deny-memfd
	$(PYTEST) -n $(TEST_JOBS) tests/live tests/bench/test_crowd.py

soak:
	scripts/install-deps build test soak
	$(MAKE) check-soak

# The memory tests use all the CPU they get, which would spoil the others' figures.
check-soak: all $(BUILD)/crowd $(BUILD)/tests/deny-memfd
	$(PYTEST) -n $(SOAK_JOBS) tests/soak --ignore tests/soak/test_memory.py
	$(PYTEST) -n 3 tests/soak/test_memory.py

# The one soak test that is quick. It is there because it needs root.
check-discovery: all
	$(PYTEST) tests/soak/test_discovery.py

$(BUILD)/tests/deny-memfd: tests/support/programs/deny_memfd.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<
