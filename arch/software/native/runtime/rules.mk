# The runtime runs inside other programs, without a C library and without vector registers. So it has
# objects and flags of its own, whatever the rest is built with, and becomes a flat image that the
# program embeds. Only x86-64 has it.

RUNTIME_FOLDER := arch/software/native/runtime
RUNTIME := $(BUILD)/obj/runtime/image
RUNTIME_SOURCES := $(sort $(wildcard $(RUNTIME_FOLDER)/*.[cS] arch/software/producer/*.c)) \
	arch/software/native/seccomp.c arch/software/stream.c util/pt/encoder.c util/etm/encoder.c \
	util/base/array.c util/base/hashmap.c
RUNTIME_ISA := -mbmi2 -mlzcnt -mcrc32
RUNTIME_CFLAGS := -std=gnu11 -O2 -g $(WARNINGS) -fPIE -include $(RUNTIME_FOLDER)/hidden.h \
	-mgeneral-regs-only $(RUNTIME_ISA) -fno-stack-protector -fcf-protection=none \
	-fno-asynchronous-unwind-tables -fno-builtin-bcmp -ffunction-sections -U_FORTIFY_SOURCE

$(BUILD)/obj/runtime/%.o: % $(BUILD)/flags
	$(call say,CC,"$< (runtime)")
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(RUNTIME_CFLAGS) -MMD -MP -c -o $@ $<

# This file has the symbols, for a debugger.
$(RUNTIME).elf: $(RUNTIME_FOLDER)/runtime.ld $(RUNTIME_SOURCES:%=$(BUILD)/obj/runtime/%.o)
	$(call say,LINK,$@)
	$(Q)$(CC) -nostdlib -static-pie -Wl,--gc-sections,--build-id=none,-e,runtime_start -o $@ -T $^

$(RUNTIME): $(RUNTIME).elf
	$(Q)$$($(CC) -print-prog-name=objcopy) -O binary -j .text $< $@

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
$(call objects,arch/software/native/injector.c): $(RUNTIME)
endif
$(call objects,arch/software/native/injector.c) $(BUILD)/tidy/arch/software/native/injector.c: \
	private ALL_CPPFLAGS += -DRUNTIME_IMAGE='"$(RUNTIME)"'

$(BUILD)/tests/test_native_decode: $(call objects,$(RUNTIME_FOLDER)/decode.c)
$(BUILD)/tidy/$(RUNTIME_FOLDER)/%: private ALL_CPPFLAGS += $(RUNTIME_ISA)
