# The assembler embeds the page's assets, so the compiler's dependency lists do not name them.

$(BUILD)/obj/util/output/html/page.o: $(wildcard util/output/html/assets/*)

# Link-time optimisation would hide the symbols that the assembler defines.
$(BUILD)/obj/util/output/html/page.o: ALL_CFLAGS += -fno-lto
