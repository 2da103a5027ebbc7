# Installs itrace as a user would, and runs the main job with each installation. As root, it installs
# the package on this machine and removes it again.

.PHONY: test-install

test-install: deb dist
	$(Q)$(PYTEST) tests/package
