# Real software on the native unit.

.PHONY: test-real

test-real: all
	$(Q)$(PYTEST) $(PYTEST_FLAGS) tests/real
