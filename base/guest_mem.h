/*
 * The one gate to guest memory. The guest may change its RAM at any moment, so copy a value out
 * once, then check and use the copy.
 */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

#define GUEST_REGIONS_MAX 3
/* The unit of dirty tracking, whatever the host's or the guest's own page size. */
#define GUEST_PAGE_SIZE UINT64_C(4096)

struct guest_region {
	uint64_t address; /* guest-physical */
	uint64_t size;
};

struct guest_mem {
	uint8_t *host;					/* the regions, back to back */
	uint64_t size;					/* their sum */
	struct guest_region regions[GUEST_REGIONS_MAX]; /* in ascending order */
	unsigned int region_count;
	_Atomic uint64_t *dirty; /* a bit for each page of `host` written through here, or NULL */
};

/* The host's address of a range, or NULL unless the whole range lies within one region. */
MUST_CHECK const void *guest_mem_readable(const struct guest_mem *mem, uint64_t address,
					  uint64_t length);
/* The same, and marks the range dirty. To write after a pause, ask again. */
MUST_CHECK void *guest_mem_writable(const struct guest_mem *mem, uint64_t address, uint64_t length);

/* Copies data in. False, with nothing written, where guest_mem_writable() would be NULL. */
MUST_CHECK bool guest_mem_write(const struct guest_mem *mem, uint64_t address, const void *data,
				size_t length);
