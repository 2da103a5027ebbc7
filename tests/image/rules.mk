# A tool that shows what util/image finds in a file, for comparison with binutils.

test-programs: $(BUILD)/tests/show_image

$(BUILD)/tests/show_image: $(BUILD)/obj/tests/image/show_image.o $(CORE)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
