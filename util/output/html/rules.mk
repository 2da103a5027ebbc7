# The assembler embeds the page's assets, so the compiler's dependency lists do not name them.

$(BUILD)/obj/util/output/html/page.o: $(wildcard util/output/html/assets/*)
