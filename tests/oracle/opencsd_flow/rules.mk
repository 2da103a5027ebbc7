test-programs: $(BUILD)/oracle/opencsd_flow

$(BUILD)/oracle/opencsd_flow: $(call objects,tests/oracle/opencsd_flow/main.c) $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
