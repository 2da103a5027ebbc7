# make bench [BENCH="GROUP..."] [BENCH_SCALE=quick]

.PHONY: bench

BENCH_SCALE ?= full

bench: test-programs
	$(Q)ITRACE_BUILD="$(abspath $(BUILD))" PYTHONPATH=tests/scenario/support $(PYTHON) -B tests/bench/main.py \
		--scale $(BENCH_SCALE) $(BENCH)

test-programs: $(BUILD)/oracle/drain

$(BUILD)/oracle/drain: $(call objects,tests/bench/drain.c) $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
