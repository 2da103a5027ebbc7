# The recorder against a real kernel in a guest, and against real trace hardware.

.PHONY: test-kernel test-hardware guest-programs

GUEST := $(BUILD)/guest
GUEST_CPPFLAGS := -DA64_ROUTINES='"$(abspath $(GUEST))/routines-a64"'

GUEST_KERNELS := 6.1 6.12

$(GUEST)/%/kernel/vmlinuz: tests/kernel/fetch-kernel.sh
	$(call say,FETCH,"Debian's cloud kernel $*")
	$(Q)$< $* $(@D)

# Kbuild writes beside the sources, so it gets links to them, and none of our variables.
$(GUEST)/%/module/trace_units.ko: $(wildcard tests/kernel/module/*) $(GUEST)/%/kernel/vmlinuz
	$(call say,KBUILD,$@)
	$(Q)mkdir -p $(@D) && ln -rsf $(filter tests/%,$^) $(@D)
	$(Q)env -i PATH="$$PATH" make -s -j2 -C $(GUEST)/$*/kernel/headers M="$(abspath $(@D))" W=1 \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules

$(GUEST)/speller: tests/kernel/programs/speller.c tests/kernel/programs/routines_x86.S \
		tests/kernel/module/spell.h
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(GUEST_CPPFLAGS) $(WARNINGS) -O1 -g -pthread -o $@ \
		$(filter-out %.h,$^)

$(BUILD)/tidy/tests/kernel/programs/speller.c: ALL_CPPFLAGS += $(GUEST_CPPFLAGS)

$(GUEST)/routines-a64: tests/kernel/programs/routines_a64.S tests/kernel/module/spell.h
	$(call say,AS,$<)
	@mkdir -p $(@D)
	$(Q)aarch64-linux-gnu-gcc -I. -g -nostdlib -shared -Wl,-e,spell_even -o $@ $<

guest-programs: all $(addprefix $(GUEST)/,$(GUEST_KERNELS:=/module/trace_units.ko) speller routines-a64)

# With Kbuild's paths and definitions. The kernel's own headers trip the checks left out.
MODULE_TIDY_CHECKS := '-clang-analyzer-*,-bugprone-branch-clone,-misc-unused-parameters'
$(GUEST)/6.1/module/tidy: $(GUEST)/6.1/module/trace_units.ko .clang-tidy
	$(call say,TIDY,tests/kernel/module)
	$(Q)cd $(GUEST)/6.1/kernel/headers && clang-tidy --quiet --checks=$(MODULE_TIDY_CHECKS) \
		$(abspath $(wildcard tests/kernel/module/*.c)) -- -w -O2 -std=gnu11 -nostdinc \
		-fshort-wchar -DKBUILD_MODNAME='"trace_units"' \
		$$(head -1 "$(abspath $(@D))/.main.o.cmd" | grep -oE -- ' (-I|-include |-D)[^ ]*' | grep -v KBUILD) \
		>"$(abspath $@).log" 2>&1 || { cat "$(abspath $@).log"; false; }
	@touch $@

test-kernel: $(GUEST_KERNELS:%=test-kernel-%) $(GUEST)/6.1/module/tidy

test-kernel-%: all $(addprefix $(GUEST)/,%/module/trace_units.ko speller routines-a64)
	$(Q)ITRACE_GUEST_KERNEL=$* $(PYTEST) tests/kernel --ignore tests/kernel/test_hardware.py

test-hardware: all
	$(Q)$(PYTEST) tests/kernel/test_hardware.py
