# libitrace: this folder, and whatever it needs of the rest. Only the public names are visible.

LIBDIR ?= $(PREFIX)/lib
LIBRARY_SONAME := libitrace.so.0
LIBRARY_SHARED := libitrace.so.$(VERSION)
LIBRARY_OBJECTS := $(call objects,$(call sources,util/library))

all: $(BUILD)/$(LIBRARY_SHARED) $(BUILD)/libitrace.a

$(BUILD)/$(LIBRARY_SHARED): $(LIBRARY_OBJECTS) $(CORE) util/library/libitrace.map
	$(call say,LINK,$@)
	$(Q)$(filter-out -static,$(LINK)) -shared -Wl,-soname,$(LIBRARY_SONAME) \
		-Wl,--version-script,$(lastword $^) -o $@ $(LIBRARY_OBJECTS) $(CORE) $(LIBS)

# One object, so that the inner names can be made local and cannot clash with a program's.
$(BUILD)/libitrace.a: $(LIBRARY_OBJECTS) $(CORE)
	$(call say,AR,$@)
	$(Q)$(CC) -r -nostdlib $(filter -L%,$(LDFLAGS)) -o $(BUILD)/obj/libitrace.o $^ $(filter -liberty,$(LIBS))
	$(Q)$$($(CC) -print-prog-name=objcopy) --localize-hidden -w -G 'itrace_*' $(BUILD)/obj/libitrace.o
	$(Q)rm -f $@ && $(AR) qcs $@ $(BUILD)/obj/libitrace.o

.PHONY: install-library uninstall-library
install: install-library
uninstall: uninstall-library

install-library: $(BUILD)/$(LIBRARY_SHARED) $(BUILD)/libitrace.a
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/itrace" include/itrace/itrace.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $^
	ln -sf $(LIBRARY_SHARED) "$(DESTDIR)$(LIBDIR)/$(LIBRARY_SONAME)"
	ln -sf $(LIBRARY_SONAME) "$(DESTDIR)$(LIBDIR)/libitrace.so"
	{ printf 'prefix=%s\nlibdir=%s\n' "$(PREFIX)" "$(LIBDIR)" | sed "s/[ #']/\\\\&/g"; \
		sed 's|@VERSION@|$(VERSION)|; s|@LIBS@|$(strip $(filter-out -liberty,$(LIBS))) -pthread|' \
		util/library/libitrace.pc.in; } | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/libitrace.pc"

uninstall-library:
	rm -f "$(DESTDIR)$(PREFIX)/include/itrace/itrace.h" "$(DESTDIR)$(LIBDIR)/pkgconfig/libitrace.pc"
	for name in libitrace.a libitrace.so $(LIBRARY_SONAME) $(LIBRARY_SHARED); do \
		rm -f "$(DESTDIR)$(LIBDIR)/$$name"; done
	[ ! -d "$(DESTDIR)$(PREFIX)/include/itrace" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(PREFIX)/include/itrace"

# The tests build their programs against this installed copy.
test-programs: $(BUILD)/tests/installed/lib/pkgconfig/libitrace.pc

$(BUILD)/tests/installed/lib/pkgconfig/libitrace.pc: $(BUILD)/$(LIBRARY_SHARED) $(BUILD)/libitrace.a \
		include/itrace/itrace.h util/library/libitrace.pc.in
	$(Q)$(MAKE) -s install-library DESTDIR= PREFIX="$(abspath $(BUILD))/tests/installed" \
		LIBDIR="$(abspath $(BUILD))/tests/installed/lib"
