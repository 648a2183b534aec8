#pragma once

#include "boot/image.h"

/* What a kernel asks of its initrd. */
struct initrd_rules {
	uint64_t start; /* it lies within [start, end), which is RAM or empty */
	uint64_t end;
	bool for_linux; /* any other kernel may have a format of its own */
};

/*
 * Loads the file as high as it fits, at a page boundary. Refuses one that is foreign or cut short.
 */
MUST_CHECK int initrd_load(const struct guest_mem *mem, int fd, const struct initrd_rules *rules,
			   struct guest_region *initrd, struct error *err);
