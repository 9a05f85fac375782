# The load generator, the benchmarks and the demo. See docs/benchmarks.md.

CROWD_SOURCES = $(wildcard tests/bench/crowd/*.c)

$(BUILD)/crowd: $(CROWD_SOURCES) $(wildcard tests/bench/crowd/*.h)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -o $@ $(CROWD_SOURCES) -lssl -lcrypto -lm
