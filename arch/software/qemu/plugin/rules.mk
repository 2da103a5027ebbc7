# The plugin runs inside QEMU, which no sanitizer's runtime can be loaded into. So it has objects
# of its own, also of the code that it shares with the program.

PLUGIN := $(BUILD)/itrace-plugin.so
PLUGIN_SOURCES := $(sort $(wildcard arch/software/qemu/plugin/*.c arch/software/producer/*.c)) \
	$(addprefix arch/software/,qemu/launch.c program.c stream.c words.c) \
	util/pt/encoder.c util/etm/encoder.c \
	$(addprefix util/isa/,arm.c x86.c x86_recent.c) \
	$(addprefix util/base/,array.c buffer.c error.c memory.c hashmap.c units.c)
PLUGIN_CFLAGS := $(filter-out -fsanitize% -fno-sanitize%,$(ALL_CFLAGS)) -fasynchronous-unwind-tables \
	-ffunction-sections

all: $(PLUGIN)

$(BUILD)/obj/plugin/%.o: %.c $(BUILD)/flags
	$(call say,CC,"$< (plugin)")
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(PLUGIN_CFLAGS) -MMD -MP -c -o $@ $<

$(PLUGIN): $(patsubst %.c,$(BUILD)/obj/plugin/%.o,$(PLUGIN_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(CC) $(PLUGIN_CFLAGS) -shared -Wl,--gc-sections \
		$(filter-out -fsanitize% -static,$(LDFLAGS)) -o $@ $^ -lZydis

.PHONY: install-plugin uninstall-plugin
install: install-plugin
uninstall: uninstall-plugin

install-plugin: $(PLUGIN)
	install -D -m 644 $< "$(DESTDIR)$(PREFIX)/lib/itrace/itrace-plugin.so"

uninstall-plugin:
	rm -f "$(DESTDIR)$(PREFIX)/lib/itrace/itrace-plugin.so"
	[ ! -d "$(DESTDIR)$(PREFIX)/lib/itrace" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(PREFIX)/lib/itrace"
