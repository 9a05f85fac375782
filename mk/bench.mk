# SPDX-License-Identifier: Apache-2.0
# The load generator, the benchmarks and the demo. See docs/benchmarks.md.

$(BUILD)/crowd: $(call objects,tests/bench/crowd/*.c)
	$(LINK) -o $@ $^ -lnghttp2 -lssl -lcrypto -lm

BENCH_PYTHON = AKA_BUILD=$(BUILD) APXS=$(APXS) PYTHONPATH=tests $(PYTHON) -B

# The last release, which some workloads are held against. It needs the repository's history.
# Without it, those workloads fail and the others run.
BASELINE = $(BUILD)/release-0.3.0

$(BASELINE)/build/akactl:
	mkdir -p $(BASELINE)
	git archive --output=$(BASELINE)/source.tar 03a8270
	tar -C $(BASELINE) -xf $(BASELINE)/source.tar
	$(MAKE) -C $(BASELINE) BUILD=build APXS=$(APXS) module shim akactl

# make bench [WORKLOAD='safari rough'] [BENCH_FLAGS='--seed 2']
#
# The build is a step of the recipe because it needs the packages first.
bench:
	@scripts/install-deps build bench browsers wordpress
	@$(MAKE) --no-print-directory all $(BUILD)/crowd
	-@$(MAKE) --silent $(BASELINE)/build/akactl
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
