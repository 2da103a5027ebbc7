# make fuzz [FUZZ="TARGET..."] [FUZZ_SECONDS=N]; run.py says what it does.

.PHONY: fuzz fuzzer

FUZZ_BUILD := $(BUILD)/fuzz

fuzz: fuzzer $(FUZZ_BUILD)/seeds
	$(Q)$(PYTHON) -B tests/fuzz/run.py $(FUZZ_BUILD) $(FUZZ) \
		$(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS))

fuzzer:
	+$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang SANITIZE=fuzzer-no-link,address,undefined \
		CFLAGS='-O1 -g1' $(FUZZ_BUILD)/itrace-fuzz

$(FUZZ_BUILD)/seeds: tests/fuzz/seeds.py $(BUILD)/itrace $(BUILD)/oracle/generator
	$(call say,SEEDS,$@)
	$(Q)rm -rf $@ $@.new && mkdir -p $@.new
	$(Q)ITRACE_BUILD="$(abspath $(BUILD))" PYTHONPATH=tests/scenario/support $(PYTHON) -B $< $@.new
	$(Q)mv $@.new $@

# confine.c stands in for these.
CONFINED_CALLS := open stat access opendir scandir realpath
FUZZ_COMMANDS := $(filter-out $(BUILD)/obj/cmd/main.o,$(CMD_OBJECTS))

$(BUILD)/itrace-fuzz: $(FUZZ_COMMANDS) $(CORE) \
		$(call objects,$(call sources,tests/fuzz) tests/unit/fake_root.c tests/unit/unit.c)
	$(call say,LINK,$@)
	$(Q)$(LINK) -fsanitize=fuzzer $(CONFINED_CALLS:%=-Wl,--wrap=%) -o $@ $(filter %.o,$^) \
		$(CORE) $(LIBS) -lcmocka
