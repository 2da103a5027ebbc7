# The manual, completion, and what itrace is shipped as.

.PHONY: man install-manual uninstall-manual deb dist
install: install-manual
uninstall: uninstall-manual

SHARE = $(DESTDIR)$(PREFIX)/share
MAN_PAGES := $(patsubst Documentation/%.md,$(BUILD)/man/%.1,$(wildcard Documentation/itrace*.md))

man: $(MAN_PAGES)

# Text is neither hyphenated nor justified, and a table gives its spare width to its last column.
MAN_LAYOUT := /^\.TH /s/.*/.nr HY 0\n&\n.nh\n.ad l/; s/^tab(|) expand allbox;/tab(|);/; s/^\(l\( [lrc]\)\+\)\.$$/\1x./

# The page's first line is its title, and its other headings move up a level.
$(BUILD)/man/%.1: Documentation/%.md util/package/rules.mk
	$(call say,MAN,$@)
	@mkdir -p $(@D)
	@command -v lowdown >/dev/null || { echo "the man pages need lowdown: run 'make setup'" >&2; false; }
	$(Q)sed '1d; s/^#\(#\+ \)/\1/' $< | lowdown -s -Tman --out-no-smarty --parse-no-metadata \
		--parse-no-intraemph --parse-no-super --parse-no-strike \
		-M title=$* -M section=1 -M source='itrace $(VERSION)' -o $@
	$(Q)sed -i '$(MAN_LAYOUT)' $@

install-manual: man
	install -D -m 644 -t "$(SHARE)/man/man1" $(MAN_PAGES)
	install -D -m 644 -t "$(SHARE)/doc/itrace" Documentation/*.md Documentation/*.png
	install -D -m 644 -t "$(SHARE)/doc/itrace/examples" Documentation/examples/*.c
	install -D -m 644 util/package/completion.bash "$(SHARE)/bash-completion/completions/itrace"

uninstall-manual:
	for page in $(notdir $(MAN_PAGES)); do rm -f "$(SHARE)/man/man1/$$page"; done
	rm -rf "$(SHARE)/doc/itrace" "$(SHARE)/bash-completion/completions/itrace"

deb: all man
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr
	$(Q)util/package/deb.sh $(BUILD)/deb $(VERSION) $(BUILD) libarchive.so libncursesw.so.6 \
		$(call if_enabled,$(CAPSTONE),libcapstone.so) $(call if_enabled,$(OPENCSD),libopencsd_c_api.so)

# What is committed.
dist:
	$(call say,DIST,$(BUILD)/itrace-$(VERSION).tar.gz)
	$(Q)git archive --prefix=itrace-$(VERSION)/ -o $(BUILD)/itrace-$(VERSION).tar.gz HEAD
