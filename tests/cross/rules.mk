# Compiles all of the product for an AArch64 host. The headers of the libraries are the same for
# every architecture, but their AArch64 builds are not installed, so the program is not linked.

.PHONY: cross-aarch64 product-objects

product-objects: $(CORE) $(CMD_OBJECTS) $(call objects,$(wildcard arch/software/qemu/plugin/*.c arch/software/producer/*.c))

cross-aarch64:
	+$(MAKE) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar WERROR=1 \
		product-objects
