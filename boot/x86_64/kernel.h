/* The two forms that an x86_64 kernel comes in. Each loader takes a file with its magic number. */
#pragma once

#include <asm/bootparam.h>

#include "boot/image.h"

/* A kernel in guest memory. */
struct kernel {
	enum boot_protocol protocol;
	uint64_t entry;
	uint64_t end; /* of all the memory that it takes before it reads the memory map */
	bool is_linux;
	struct setup_header header; /* a bzImage's own; for an ELF file, one that stands in */
};

MUST_CHECK int vmlinux_load(const struct guest_mem *mem, const struct image *image,
			    struct kernel *kernel, struct error *err);
MUST_CHECK int bzimage_load(const struct guest_mem *mem, const struct image *image,
			    struct kernel *kernel, struct error *err);
