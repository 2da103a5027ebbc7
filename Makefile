# Everything built goes to $(BUILD). A folder with rules of its own keeps them in a rules.mk.

VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3

# Not every shell expands the ~ of PREFIX=~/.local, and the rules quote it.
ifneq ($(filter ~ ~/%,$(firstword $(PREFIX))),)
override PREFIX := $(HOME)$(PREFIX:~%=%)
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean install uninstall setup
MAKEFLAGS += --no-builtin-rules --no-print-directory

# `make setup GOAL...` probes for libraries only after they are installed, in a second make.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
.PHONY: $(LATER_GOALS)
setup:
	tests/setup.sh $(LATER_GOALS)
	$(if $(LATER_GOALS),+$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(LATER_GOALS))
$(LATER_GOALS): setup
	@:
else

# Optional libraries are used when found; CAPSTONE=0, LIBIBERTY=0 or OPENCSD=0 leaves one out.
has_header = $(shell $(CC) $(CPPFLAGS) -M -include $1 -xc /dev/null >/dev/null 2>&1 && echo 1 || echo 0)
CAPSTONE := $(call has_header,capstone/capstone.h)
LIBIBERTY := $(call has_header,libiberty/demangle.h)
OPENCSD := $(call has_header,opencsd/c_api/opencsd_c_api.h)
if_enabled = $(if $(filter 1,$1),$2)

# SANITIZE=address,undefined or SANITIZE=thread; WERROR=1 makes warnings errors.
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef \
	$(call if_enabled,$(WERROR),-Werror)
ALL_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE -DITRACE_VERSION='"$(VERSION)"' \
	-DHAVE_CAPSTONE=$(CAPSTONE) -DHAVE_LIBIBERTY=$(LIBIBERTY) -DHAVE_OPENCSD=$(OPENCSD) $(CPPFLAGS)
# Joining neighbouring fields into vectors makes loads wait for the stores just before them.
ALL_CFLAGS := -std=gnu11 -fno-tree-slp-vectorize -pthread -fPIC -fvisibility=hidden $(WARNINGS) $(CFLAGS)
# libarchive, liblzma, ncurses, Capstone and OpenCSD are loaded at their first use.
LIBS := -lZydis -ldw -lelf -lzstd -ltraceevent -lz -lm \
	$(call if_enabled,$(LIBIBERTY),-liberty) $(LDLIBS)
LINK = $(CC) $(ALL_CFLAGS) $(SANITIZE_FLAGS) -Wl,--as-needed $(LDFLAGS)

sources = $(sort $(shell find $1 -name '*.c' -not -path '*/plugin/*' -not -path '*/producer/*' \
	-not -path '*/runtime/*' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
CORE_OBJECTS := $(call objects,$(call sources,util arch))
CMD_OBJECTS := $(call objects,$(call sources,cmd))
CORE := $(BUILD)/libcore.a

say = @printf '  %-7s %s\n' $1 $2
Q := $(if $(V),,@)

all: $(BUILD)/itrace

# Changes when the compiler or its flags do, so that objects are rebuilt then.
FLAGS := $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) $(LIBS)
ifneq ($(FLAGS),$(file <$(BUILD)/flags))
$(shell mkdir -p $(BUILD))
$(file >$(BUILD)/flags,$(FLAGS))
endif

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(SANITIZE_FLAGS) -MMD -MP -c -o $@ $<

$(CORE): $(CORE_OBJECTS)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/itrace: $(CMD_OBJECTS) $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

install: all
	install -D -m 755 $(BUILD)/itrace "$(DESTDIR)$(PREFIX)/bin/itrace"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/itrace"

clean:
	rm -rf $(BUILD)

include $(sort $(shell find . -name rules.mk -not -path './$(BUILD)/*' -not -path './build/*'))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
