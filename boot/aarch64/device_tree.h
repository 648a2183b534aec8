/* The flattened device tree, which is all that an arm64 kernel is told about its machine. */
#pragma once

#include "boot/boot.h"

/* Twice what the largest machine takes. */
#define DEVICE_TREE_SIZE (16 * KIB)

struct device_tree_contents {
	const struct guest_mem *mem;
	const struct boot_platform *platform;
	const char *cmdline;
	struct guest_region initrd; /* of size 0 if there is none */
};

/* `tree` has DEVICE_TREE_SIZE bytes, aligned to 8. */
MUST_CHECK int device_tree_build(void *tree, const struct device_tree_contents *contents,
				 struct error *err);
