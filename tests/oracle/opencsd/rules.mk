# OpenCSD as an oracle and a benchmark peer. It takes frames apart and follows the code by itself;
# of the product it uses only what reads the containers: perf.data and snapshot.ini.

ifeq ($(OPENCSD),1)
test-programs: $(BUILD)/oracle/opencsd

$(BUILD)/oracle/opencsd: $(call objects,$(call sources,tests/oracle/opencsd)) $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS) -lopencsd_c_api
endif
