# SPDX-License-Identifier: Apache-2.0
# The unit tests under ASan, UBSan and TSan, and live tests under the first two.

# Where the gateway handles clients' bytes, and ends connections in odd states.
SANITIZED_TESTS ?= $(addprefix tests/live/gateway/test_, \
	differential.py files.py streams.py) \
	$(addprefix tests/live/http2/test_,differential.py streams.py)

# gcc, because its sanitizer runtime is a library that httpd can preload.
SANITIZED = --no-print-directory CC=gcc CFLAGS='-O1 -g' WARNINGS='$(WARNINGS) -Werror'
ASAN = $(SANITIZED) BUILD=$(BUILD)/asan SANITIZE=address,undefined
TSAN = $(SANITIZED) BUILD=$(BUILD)/tsan SANITIZE=thread

.PHONY: check-sanitizers sanitized-programs

sanitized-programs:
	@$(MAKE) -s $(JOBS) $(ASAN) unit-programs live-programs
	@$(MAKE) -s $(JOBS) $(TSAN) unit-programs

check-sanitizers: sanitized-programs
	@$(MAKE) $(ASAN) unit
	@$(MAKE) $(TSAN) unit
	@LSAN_OPTIONS=suppressions=$(CURDIR)/.ci/leaks.supp:print_suppressions=0 \
	    $(MAKE) $(ASAN) check-live LIVE_TESTS='$(SANITIZED_TESTS)'
