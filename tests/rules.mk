# Tests and lint.

.PHONY: test test-unit test-scenario test-programs lint lint-format lint-tidy lint-scripts format \
	lint-includes test-sanitizers test-races

# Each tests/unit/test_NAME.c is one cmocka program. The other files there are shared by all.
UNIT_SOURCES := $(sort $(wildcard tests/unit/test_*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(UNIT_SOURCES))
UNIT_SUPPORT := $(BUILD)/tests/libsupport.a

$(UNIT_SUPPORT): $(call objects,$(filter-out $(UNIT_SOURCES),$(call sources,tests/unit)))
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/unit/test_%.o $(UNIT_SUPPORT) $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS) -lcmocka

# What the scenario tests run. Other folders add their tools to it.
test-programs: all

test: test-unit test-scenario

test-unit: $(UNIT_TESTS)
	$(Q)for test in $^; do $$test || exit; done

PYTEST = ITRACE_BUILD="$(abspath $(BUILD))" $(PYTHON) -B -m pytest -c tests/pytest.ini
PYTEST_FLAGS ?= -n auto

SCENARIOS ?= tests/scenario

test-scenario: test-programs
	$(Q)$(PYTEST) $(PYTEST_FLAGS) $(SCENARIOS)

# LeakSanitizer 14 guesses the bounds of a loaded library's thread-local storage from its address.
# At some addresses it guesses wrong, and crashes.
export LSAN_OPTIONS := intercept_tls_get_addr=0 print_suppressions=0 \
	suppressions='$(abspath tests/known-leaks.txt)'

# The same tests, built by the other compiler.
test-sanitizers:
	+$(MAKE) BUILD=$(BUILD)/asan CC=clang SANITIZE=address,undefined CFLAGS='-O1 -g' test

# The scenarios in which itrace runs threads, under TSan. It reports into files, because some tests
# kill itrace or do not see its status.
THREADED := $(addprefix tests/scenario/,decode/test_workers.py views/test_script.py views/test_top.py \
	$(patsubst %,record/test_%.py,record record_faults record_output record_snapshots \
		software_faults software_snapshots) \
	decode/test_etm_properties.py::test_any_number_of_threads_gives_the_same_report \
	decode/test_pt_properties.py::test_snapshots_count_their_overlap_once \
	decode/test_pt_properties.py::test_migrating_threads_get_their_instructions)
RACES := $(abspath $(BUILD))/tsan/races

test-races:
	$(Q)rm -rf $(RACES) && mkdir -p $(RACES)
	+TSAN_OPTIONS="log_path='$(RACES)/report'" $(MAKE) BUILD=$(BUILD)/tsan CC=clang SANITIZE=thread \
		CFLAGS='-O1 -g' SCENARIOS='$(THREADED)' test-scenario; \
		status=$$?; ! grep -rh '' $(RACES) && exit $$status

C_FILES := $(sort $(shell find $(wildcard arch cmd include tests util Documentation) \
	-name '*.[ch]' -o -name '*.cc'))
# The guest's module needs the kernel's headers, so test-kernel checks it.
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%,$(filter-out tests/kernel/module/%,$(filter %.c,$(C_FILES))))

lint: lint-format lint-includes lint-scripts lint-tidy

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_STAMPS)

# With its default budget for each function, the analyzer takes most of the time of CI's lint.
ANALYZER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=30000

$(BUILD)/tidy/%.c: %.c .clang-tidy
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(ANALYZER_BUDGET) \
		>$@.log 2>&1 || { cat $@.log; false; }
	@$(CC) $(ALL_CPPFLAGS) -MM -MP -MT $@ -MF $@.d $< && touch $@

-include $(TIDY_STAMPS:=.d)

lint-includes:
	$(Q)$(PYTHON) tests/lint/includes.py

lint-scripts:
	$(Q)$(PYTHON) -m flake8 tests
	$(Q)shellcheck .ci/run $(shell find tests util -name '*.sh' -o -name '*.bash')

format:
	$(Q)clang-format -i $(C_FILES)
