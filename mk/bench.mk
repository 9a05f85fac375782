# SPDX-License-Identifier: Apache-2.0
# The load generator, the benchmarks and the demo. See docs/benchmarks.md.

$(BUILD)/crowd: $(call objects,tests/bench/crowd/*.c)
	$(LINK) -o $@ $^ -lssl -lcrypto -lm

BENCH_PYTHON = AKA_BUILD=$(BUILD) APXS=$(APXS) PYTHONPATH=tests $(PYTHON) -B

# make bench [WORKLOAD='busy crush'] [BENCH_FLAGS='--seed 2']
#
# The build is a step of the recipe because it needs the packages first.
bench:
	@scripts/install-deps build bench browsers wordpress
	@$(MAKE) --no-print-directory all $(BUILD)/crowd
	@$(BENCH_PYTHON) -m bench $(BENCH_FLAGS) $(WORKLOAD)

# Puts the results of make bench into the documentation.
bench-docs:
	@$(BENCH_PYTHON) -m bench.publish

demo:
	@scripts/install-deps build demo
	@echo 'Building...'
	@$(MAKE) --silent all $(BUILD)/crowd
	@$(BENCH_PYTHON) -m bench.demo

.PHONY: bench bench-docs demo
