# The README's commands in a fresh Debian 13. It needs root, and a Debian mirror.

.PHONY: test-debian13

test-debian13:
	$(Q)tests/debian13/run.sh
