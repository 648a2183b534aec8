/* What a kernel finds in low memory when it is entered, by either protocol. */
#pragma once

#include "boot/x86_64/kernel.h"

/*
 * Writes the GDT, and PVH's start info or the zero page and page tables. `initrd` is all zeroes if
 * there is none. RAM must cover the first MiB, as it does once a kernel has been loaded.
 */
void handoff_write(const struct guest_mem *mem, const struct kernel *kernel,
		   const struct guest_region *initrd, struct boot_entry *entry);
