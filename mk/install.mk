# SPDX-License-Identifier: Apache-2.0
# Installing and releasing. docs/installing.md lists the variables.

PACKAGE = adaptive-keepalive
INSTALL ?= install
LDCONFIG ?= /sbin/ldconfig

PREFIX ?= /usr/local
prefix ?= $(PREFIX)
bindir ?= $(prefix)/bin
libdir ?= $(prefix)/lib
mandir ?= $(prefix)/share/man
docdir ?= $(prefix)/share/doc/$(PACKAGE)

# httpd decides where modules go, whatever the prefix. modsdir is where a2enmod
# looks, and is empty on a system that has no such directory.
moduledir ?= $(or $(shell $(APXS) -q LIBEXECDIR),$(error Set APXS or moduledir))
modsdir ?= $(wildcard $(shell $(APXS) -q SYSCONFDIR)/mods-available)
markerdir = /var/lib/apache2/module

MOD = adaptive_keepalive
EXAMPLES = $(notdir $(wildcard conf/*))
LOAD_LINE = LoadModule $(MOD)_module $(moduledir)/mod_$(MOD).so

# LD_PRELOAD=libaka.so, with no path, needs the loader's cache to be current.
REFRESH_LOADER = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

.PHONY: install install-module install-shim install-akactl install-examples \
	uninstall uninstall-module uninstall-shim uninstall-akactl \
	uninstall-examples dist check-release check-packaging check-container

install: install-module $(if $(NOT_GLIBC),,install-shim) install-akactl \
	install-examples
uninstall: uninstall-module uninstall-shim uninstall-akactl uninstall-examples

# An existing .conf is the operator's, and stays.
install-module: $(MODULE)
	$(INSTALL) -D -m 644 $< "$(DESTDIR)$(moduledir)/mod_$(MOD).so"
	$(if $(modsdir),$(install_for_a2enmod))

define install_for_a2enmod
echo '$(LOAD_LINE)' | $(INSTALL) -D -m 644 /dev/stdin "$(DESTDIR)$(modsdir)/$(MOD).load"
[ -e "$(DESTDIR)$(modsdir)/$(MOD).conf" ] || \
    $(INSTALL) -m 644 conf/$(MOD).conf "$(DESTDIR)$(modsdir)"
endef

install-shim: $(SHIM)
	$(INSTALL) -D -m 644 $< "$(DESTDIR)$(libdir)/libaka.so"
	$(INSTALL) -D -m 644 man/libaka.7 "$(DESTDIR)$(mandir)/man7/libaka.7"
	@$(REFRESH_LOADER)

install-akactl: $(AKACTL)
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(bindir)/akactl"
	$(INSTALL) -D -m 644 man/akactl.1 "$(DESTDIR)$(mandir)/man1/akactl.1"

install-examples:
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(docdir)/examples" $(addprefix conf/,$(EXAMPLES))
	echo '$(LOAD_LINE)' >"$(DESTDIR)$(docdir)/examples/$(MOD).load"

uninstall-module:
	rm -f "$(DESTDIR)$(moduledir)/mod_$(MOD).so"
	$(if $(modsdir),$(uninstall_for_a2enmod))
	@echo "A running httpd keeps the module until you restart it."
	@echo "If you have raised KeepAliveTimeout, lower it first: stock httpd gives each"
	@echo "idle connection a worker for that long, and the pool starves."

# A link left in mods-enabled would keep httpd from starting. a2enmod's
# marker would make a later package take the module for the operator's choice.
define uninstall_for_a2enmod
rm -f $(foreach end,load conf,"$(DESTDIR)$(dir $(modsdir))mods-enabled/$(MOD).$(end)")
rm -f "$(DESTDIR)$(modsdir)/$(MOD).load"
rm -f "$(DESTDIR)$(markerdir)"/*_by_admin/$(MOD)
if cmp -s conf/$(MOD).conf "$(DESTDIR)$(modsdir)/$(MOD).conf"; then \
    rm "$(DESTDIR)$(modsdir)/$(MOD).conf"; fi
endef

uninstall-shim:
	rm -f "$(DESTDIR)$(libdir)/libaka.so" "$(DESTDIR)$(mandir)/man7/libaka.7"
	@$(REFRESH_LOADER)
	@echo "If a server has libaka.so in LD_PRELOAD, take it out, then stop and start it."

uninstall-akactl:
	rm -f "$(DESTDIR)$(bindir)/akactl" "$(DESTDIR)$(mandir)/man1/akactl.1"

uninstall-examples:
	rm -f $(foreach name,$(EXAMPLES),"$(DESTDIR)$(docdir)/examples/$(name)")
	[ ! -d "$(DESTDIR)$(docdir)/examples" ] || rmdir --ignore-fail-on-non-empty \
	    "$(DESTDIR)$(docdir)/examples" "$(DESTDIR)$(docdir)"

# The last commit, with configure generated. One commit always gives the same bytes.
DIST = $(PACKAGE)-$(VERSION)

dist:
	rm -rf $(BUILD)/dist
	mkdir -p $(BUILD)/dist/$(DIST)
	git archive --output=$(BUILD)/dist/commit.tar HEAD
	tar -C $(BUILD)/dist/$(DIST) -xf $(BUILD)/dist/commit.tar
	cd $(BUILD)/dist/$(DIST) && autoconf && rm -rf autom4te.cache
	tar -C $(BUILD)/dist --sort=name --owner=0 --group=0 --numeric-owner \
	    --mode=u+rw,go=rX --mtime=@$$(git log -1 --format=%ct) \
	    --use-compress-program='gzip -9n' -cf $(BUILD)/$(DIST).tar.gz $(DIST)
	rm -rf $(BUILD)/dist

# All that .ci/run leaves out for its time. Needs root.
check-release:
	scripts/install-deps build test lint fuzz root packaging container
	$(MAKE) lint-tidy TIDY_NODES=225000
	$(MAKE) $(JOBS) BUILD=$(BUILD)/clang CC=clang CFLAGS='-O2 -g -Werror' all unit
	$(MAKE) check-packaging
	$(MAKE) check-container
	$(MAKE) check-gateways
	$(MAKE) check-sanitizers SANITIZED_TESTS=tests/live
	$(MAKE) $(JOBS) fuzz FUZZ_SECONDS=60
	$(MAKE) soak

check-packaging:
	APXS=$(APXS) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/packaging

# Needs root, and downloads a Debian system, which it keeps in $(BUILD)/container.
check-container:
	$(PYTEST) tests/container
