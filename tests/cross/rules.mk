# The product on an AArch64 host: built with Debian's arm64 libraries, and run under qemu-user with
# pages of 64 KiB. The headers of the libraries are the same for every architecture.

.PHONY: cross-aarch64 test-aarch64 unit-programs

CROSS := $(BUILD)/aarch64
CROSS_ROOT := $(CROSS)/root
CROSS_LIBRARIES := $(addprefix $(abspath $(CROSS_ROOT))/,usr/lib/aarch64-linux-gnu lib/aarch64-linux-gnu)
CROSS_RUN := qemu-aarch64 -L $(abspath $(CROSS_ROOT)) -p 65536

# Those that decode: recording needs the kernel or a QEMU of the same architecture.
CROSS_SCENARIOS := $(addprefix tests/scenario/decode/test_,$(addsuffix .py,dump etm_corpus \
	etm_recordings newer_perf pt_cases released_recording uprobes))
# QEMU itself does not fit under a limit on memory, and has no vDSO to offer.
CROSS_SELECTION := not memory_does_not_grow and not vdso_of_another_host

$(CROSS_ROOT)/fetched: tests/cross/fetch-libraries.sh tests/cross/rules.mk
	$(call say,FETCH,"Debian's arm64 libraries")
	$(Q)$< $(abspath $(@D)) libdw-dev libelf-dev libzstd-dev zlib1g-dev libzydis-dev libtraceevent-dev \
		libarchive13 libncursesw6 libcapstone-dev libiberty-dev libopencsd-dev libcmocka-dev

unit-programs: $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

$(BUILD)/routine: $(call objects,tests/cross/routine.c cmd/doctor/routine.c) $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

cross-aarch64: $(CROSS_ROOT)/fetched
	+$(Q)$(MAKE) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar WERROR=1 \
		LDFLAGS='$(foreach folder,$(CROSS_LIBRARIES),-L$(folder) -Wl,-rpath-link,$(folder))' \
		all unit-programs $(BUILD)/aarch64/routine

# What the scenario tests take for a build: the programs under QEMU, and this host's oracles.
$(CROSS)/run/%: tests/cross/rules.mk
	@mkdir -p $(@D)
	$(Q)printf '#!/bin/sh\nexec $(CROSS_RUN) $(abspath $(CROSS))/$* "$$@"\n' >$@ && chmod +x $@
	$(Q)ln -rsfn $(BUILD)/oracle $(@D)/oracle

test-aarch64: cross-aarch64 $(CROSS)/run/itrace $(CROSS)/run/routine test-programs
	$(Q)for test in $(UNIT_SOURCES:tests/unit/%.c=$(CROSS)/tests/%); do $(CROSS_RUN) $$test || exit; done
	$(Q)ITRACE_BUILD=$(abspath $(CROSS))/run ITRACE_NATIVE=$(abspath $(BUILD))/itrace $(PYTHON) -B -m pytest \
		-c tests/pytest.ini $(PYTEST_FLAGS) -k '$(CROSS_SELECTION)' tests/cross $(CROSS_SCENARIOS)
