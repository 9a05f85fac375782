# SPDX-License-Identifier: Apache-2.0
# The cmocka programs that tests/live/http1/test_calls.py runs under the shim.

SHIM_CALLS_DIR = tests/live/http1/calls
SHIM_CALLS = $(patsubst %.c,$(BUILD)/%,$(wildcard $(SHIM_CALLS_DIR)/test_*.c))

$(SHIM_CALLS): $(BUILD)/%: $(BUILD)/obj/%.o \
	    $(call objects,$(SHIM_CALLS_DIR)/harness.c) $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lcmocka -pthread

.PHONY: shim-calls
shim-calls: $(SHIM_CALLS)
live-programs: shim-calls
