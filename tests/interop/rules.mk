# The exports, read by their real consumers.

.PHONY: test-interop

test-interop: all
	$(Q)$(PYTEST) $(PYTEST_FLAGS) tests/interop
