# SPDX-License-Identifier: Apache-2.0
# The cmocka tests. Each tests/unit/test_*.c is a program, linked with the core
# and with the other files there, which hold what they share.

UNIT_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT = $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
UNIT_SIMULATIONS = $(filter $(BUILD)/tests/unit/test_simulation%,$(UNIT_TESTS))

# The archive comes last, so that an object can stand in for a member of it.
$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UNIT_SUPPORT) $(TESTABLE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(TESTABLE) -lcmocka -lm -pthread

$(UNIT_SIMULATIONS): $(call objects,tests/unit/sim/*.c tests/unit/queue/*.c)

# Files of the module and of the shim that threads share, each with fakes for
# whatever it calls.
UNIT_MODULE_FAKES = $(call objects,tests/unit/module/*.c)
$(BUILD)/tests/unit/test_module_reaper: $(UNIT_MODULE_FAKES) \
    $(call objects,$(addprefix mod_adaptive_keepalive/event/,reaper.c limit.c))
$(BUILD)/tests/unit/test_shim_fds: $(call objects,preload/fds.c)

$(UNIT_MODULE_FAKES) $(call objects,tests/unit/test_module_*.c): \
    AKA_CPPFLAGS += $(HTTPD_CPPFLAGS) -Imod_adaptive_keepalive

# The simulations have one thread, so they would only keep TSan busy.
UNIT_PROGRAMS = $(filter-out $(if $(filter thread,$(SANITIZE)),$(UNIT_SIMULATIONS)), \
	$(UNIT_TESTS))

# `unit` compares the queue with stock on 100 random sites, and this on more.
SITES ?= 3000

check-sites: $(BUILD)/tests/unit/test_simulation_sites
	$< $(SITES)

.PHONY: unit unit-programs check-sites
unit-programs: $(UNIT_PROGRAMS)

# A program's output is shown whole if it fails, and otherwise its last line.
unit: $(UNIT_PROGRAMS)
	@printf '%s\n' $^ | xargs -P "$$(nproc)" -I {} sh -c \
	    'if "$$0" >"$$0.log" 2>&1; then echo "$$(tail -n 1 "$$0.log") $$0"; \
	    else cat "$$0.log"; echo "FAILED: $$0"; exit 1; fi' {}
