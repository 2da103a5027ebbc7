# Opens the HTML report in Chromium.

.PHONY: test-browser

test-browser: all
	$(Q)$(PYTEST) tests/browser
