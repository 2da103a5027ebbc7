# The independent decoders and trace sources that the scenario tests hold itrace against. Of the
# product's code they use only util/base and the perf.data reader.

ORACLE := $(BUILD)/oracle
ORACLE_TOOLS := $(addprefix $(ORACLE)/,generator libipt stepper)

test-programs: $(ORACLE_TOOLS) $(ORACLE)/perf_counts.so

$(ORACLE)/generator: $(call objects,$(call sources,tests/oracle/generator tests/oracle/hardware))
$(ORACLE)/libipt: $(call objects,$(call sources,tests/oracle/libipt tests/oracle/hardware))
$(ORACLE)/stepper: $(call objects,tests/oracle/stepper.c)

$(ORACLE_TOOLS): $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $(filter %.o,$^) $(CORE) $(LIBS) -lipt

# perf loads this, so it has no sanitizers.
$(ORACLE)/perf_counts.so: tests/oracle/perf_counts.c util/base/hashmap.c util/base/memory.c
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $^
