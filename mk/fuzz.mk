# SPDX-License-Identifier: Apache-2.0
# libFuzzer targets for the parsers and the readers of shared state, under ASan
# and UBSan. `make fuzz` runs them all, and `make fuzz-NAME` one.

FUZZ_CC ?= clang
# For each target.
FUZZ_SECONDS ?= 7
FUZZ_SEED ?= 1

FUZZ_NAMES = $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_RUNS = $(FUZZ_NAMES:%=fuzz-%)
FUZZ_PROGRAMS = $(FUZZ_NAMES:%=$(BUILD)/fuzz_%)

.PHONY: fuzz fuzz-programs $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

$(FUZZ_RUNS): fuzz-%: fuzz-programs
	@tests/fuzz/run $(BUILD)/fuzz/fuzz_$* $(FUZZ_SECONDS) $(FUZZ_SEED)

# The core must be instrumented too, so it gets a build of its own.
fuzz-programs:
	@$(MAKE) -s BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='-O1 -g' \
	    SANITIZE=fuzzer-no-link,address,undefined \
	    $(FUZZ_NAMES:%=$(BUILD)/fuzz/fuzz_%)

$(FUZZ_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/tests/fuzz/%.o $(TESTABLE)
	$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(TESTABLE) -lnghttp2

# The gateway's own stream, with fakes for whatever it calls.
$(BUILD)/fuzz_stream: $(call objects,$(addprefix mod_adaptive_keepalive/gateway/, \
    stream.c output.c buffer.c allowance.c))
$(BUILD)/obj/tests/fuzz/fuzz_stream.o: AKA_CPPFLAGS += $(HTTPD_CPPFLAGS) \
    -Imod_adaptive_keepalive
