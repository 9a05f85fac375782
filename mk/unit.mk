# The cmocka tests. Each tests/unit/test_*.c is a program, linked with the core
# and with the other files there, which hold what they share.

UNIT_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT = $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UNIT_SUPPORT) $(TESTABLE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lcmocka -lm -pthread

.PHONY: unit
unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do echo $$test; $$test || failed=1; done; exit $$failed
