# SPDX-License-Identifier: Apache-2.0
# Builds on a fresh clone. ./configure is optional and only writes config.mk.
-include config.mk

BUILD ?= build
APXS ?= $(firstword $(shell command -v apxs apxs2) apxs)
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
CFLAGS ?= -O2 -g
WARNINGS ?= -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes

VERSION := $(shell sed -n 's/.*AKA_VERSION "\(.*\)"/\1/p' include/aka/version.h)

# SANITIZE=address,undefined or SANITIZE=thread, with a BUILD of its own.
ifdef SANITIZE
SANITIZE_FLAGS = -fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
endif

# A request runs a little of many files, just after a context switch has left
# the caches cold. Inlining across them, where the compiler can, is worth it.
ifeq ($(origin LTO)$(SANITIZE),undefined)
LTO := $(shell $(CC) -flto=auto -ffat-lto-objects -Werror -fsyntax-only -x c \
	/dev/null 2>/dev/null && echo -flto=auto -ffat-lto-objects)
endif

AKA_CPPFLAGS = -Iinclude -D_GNU_SOURCE
AKA_CFLAGS = -std=c11 -fPIC -fno-plt -fvisibility=hidden -ffunction-sections \
	-fdata-sections $(LTO) $(WARNINGS) $(SANITIZE_FLAGS)
COMPILE = $(CC) $(AKA_CPPFLAGS) $(CPPFLAGS) $(AKA_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(if $(LTO),-fno-lto) $(SANITIZE_FLAGS) $(CFLAGS) \
	-Wl,--gc-sections,--as-needed $(LDFLAGS)

# Expanded only where it is used, so that the shim builds without httpd, and
# only once, as apxs is slow to start.
HTTPD_CPPFLAGS = $(eval HTTPD_CPPFLAGS := $$(ask_apxs)$$(need_libraries))$(HTTPD_CPPFLAGS)
need_libraries = $(need_libssl)$(need_libnghttp2)

ask_apxs = $(addprefix -isystem ,$(sort $(or $(shell $(APXS) -q INCLUDEDIR \
	APR_INCLUDEDIR APU_INCLUDEDIR 2>/dev/null | tr ';' ' '), \
	$(error Cannot run $(APXS). Install httpd's development files \
	(apache2-dev, httpd-devel) or set APXS)))) \
	$(filter-out -D_GNU_SOURCE,$(shell $(APXS) -q EXTRA_CPPFLAGS))

need_libssl = $(if $(shell $(CC) $(CPPFLAGS) -include openssl/ssl.h -E \
	-x c /dev/null >/dev/null 2>&1 || echo missing), \
	$(error Cannot find openssl/ssl.h. Install OpenSSL's development files \
	(libssl-dev, openssl-devel) or set CPPFLAGS and LDFLAGS))

need_libnghttp2 = $(if $(shell $(CC) $(CPPFLAGS) -include nghttp2/nghttp2.h -E \
	-x c /dev/null >/dev/null 2>&1 || echo missing), \
	$(error Cannot find nghttp2/nghttp2.h. Install nghttp2's development files \
	(libnghttp2-dev, libnghttp2-devel) or set CPPFLAGS and LDFLAGS))

# For the targets that build by themselves, unless make was given -j.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

CORE = $(BUILD)/libaka-core.a
MODULE = $(BUILD)/mod_adaptive_keepalive.so
SHIM = $(BUILD)/libaka.so
AKACTL = $(BUILD)/akactl

# The shim stands in for glibc's functions, its private ones included. With
# another C library the macro is not expanded, and the shim is left out.
NOT_GLIBC := $(filter __GLIBC__,$(shell echo __GLIBC__ | \
	$(CC) $(CPPFLAGS) -include limits.h -E -P -x c - 2>/dev/null))

.PHONY: all module shim akactl clean
.DELETE_ON_ERROR:
all: module $(if $(NOT_GLIBC),,shim) akactl
module: $(MODULE)
shim: $(SHIM)
akactl: $(AKACTL)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/mod_adaptive_keepalive/%.o: AKA_CPPFLAGS += $(HTTPD_CPPFLAGS)

# The module sends files, which may be larger than 4 GiB on a 32-bit system too.
$(BUILD)/obj/mod_adaptive_keepalive/%.o: AKA_CPPFLAGS += -Imod_adaptive_keepalive \
    -D_FILE_OFFSET_BITS=64
$(BUILD)/obj/preload/%.o: AKA_CPPFLAGS += -Ipreload

# Only the core and its tests see the core's private headers.
$(BUILD)/obj/core/%.o: AKA_CPPFLAGS += -Icore
$(BUILD)/obj/tests/%.o: AKA_CPPFLAGS += -Icore -I.

# With the pure parts of the shim and of akactl, for unit tests and fuzzers.
TESTABLE = $(BUILD)/libaka-testable.a

# Only the module has HTTP/2, so the shim and akactl build without libnghttp2.
HTTP2 = $(call objects,core/http2/*.c)

$(CORE): $(filter-out $(HTTP2),$(call objects,core/*/*.c))
$(TESTABLE): $(call objects,core/*/*.c preload/http1/framing*.c akactl/text*.c)
$(CORE) $(TESTABLE):
	rm -f $@
	$(AR) rcs $@ $^

$(MODULE): $(call objects,mod_adaptive_keepalive/*.c \
	    mod_adaptive_keepalive/*/*.c) $(HTTP2) $(CORE)
	$(LINK) $(LTO) -shared -o $@ $^ -lssl -lcrypto -lnghttp2 -ldl -lrt -pthread

ifeq ($(NOT_GLIBC),)
$(SHIM): $(call objects,preload/*.c preload/*/*.c) $(CORE)
	$(LINK) $(LTO) -shared -Wl,-z,now -o $@ $^ -ldl -pthread
else
$(SHIM):
	$(error The shim needs glibc. With this C library, use the module)
endif

$(AKACTL): $(call objects,akactl/*.c) $(CORE)
	$(LINK) -o $@ $^

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
