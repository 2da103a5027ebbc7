# make bench [BENCH="GROUP..."] [BENCH_SCALE=quick]

.PHONY: bench

BENCH_SCALE ?= full

bench: test-programs
	$(Q)ITRACE_BUILD="$(abspath $(BUILD))" PYTHONPATH=tests/scenario/support $(PYTHON) -B tests/bench/main.py \
		--scale $(BENCH_SCALE) $(BENCH)

BENCH_TOOLS := $(addprefix $(BUILD)/oracle/,drain cold_image idle_snapshot)

test-programs: $(BENCH_TOOLS)

$(BENCH_TOOLS): $(BUILD)/oracle/%: $(BUILD)/obj/tests/bench/%.o $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
