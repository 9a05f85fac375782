# SPDX-License-Identifier: Apache-2.0
# Formatting and static checks. `make format` fixes what can be fixed.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
# How far the analyzer explores a function, which is most of the linters' time.
# check-release gives it clang's own budget, which is three times this.
TIDY_NODES ?= 75000
VENV = $(BUILD)/venv

LINTED = $(shell git ls-files --cached --others --exclude-standard $(1))
C_FILES = $(call LINTED,'*.[ch]')
SHELL_FILES = $(shell grep -lE '^.!.*[/ ](ba)?sh$$' $(filter-out %.py %.md,$(call LINTED)))
# Tests have no annotations. What they are built on does.
TYPED_FILES = $(call LINTED,'*.py' ':!*/test_*.py' ':!*/conftest.py')

.PHONY: lint lint-format lint-layers lint-tidy lint-python lint-shell lint-warnings format

lint: lint-format lint-layers lint-python lint-shell lint-warnings lint-tidy

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-layers:
	scripts/check-layers

# It reports clang's own warnings too, so no build with clang is needed for them.
lint-tidy:
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I {} \
	    $(CLANG_TIDY) --quiet {} -- -std=c11 -fno-caret-diagnostics -I. \
	    -Icore -Imod_adaptive_keepalive -Ipreload $(WARNINGS) \
	    -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) \
	    $(AKA_CPPFLAGS) $(HTTPD_CPPFLAGS) $(CPPFLAGS)

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	@$(VENV)/bin/mypy $(TYPED_FILES)

lint-shell:
	shellcheck $(SHELL_FILES)

lint-warnings:
	@$(MAKE) -s BUILD=$(BUILD)/werror LTO= WARNINGS='$(WARNINGS) -Werror' \
	    all $(BUILD)/werror/crowd

format: $(VENV)/installed
	@$(CLANG_FORMAT) -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

$(VENV)/installed: .ci/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@
