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
	uint64_t page_size; /* of what backs it on the host */
	/* Each has a bit for each GUEST_PAGE_SIZE of `host`, or is NULL. */
	_Atomic uint64_t *dirty;   /* written or dropped through here */
	_Atomic uint64_t *dropped; /* at any time; the page may have been used again since */
};

/* The host's address of a range, or NULL unless the whole range lies within one region. */
MUST_CHECK const void *guest_mem_readable(const struct guest_mem *mem, uint64_t address,
					  uint64_t length);
/* The same, and marks the range dirty. To write after a pause, ask again. */
MUST_CHECK void *guest_mem_writable(const struct guest_mem *mem, uint64_t address, uint64_t length);

/* Copies data in. False, with nothing written, where guest_mem_writable() would be NULL. */
MUST_CHECK bool guest_mem_write(const struct guest_mem *mem, uint64_t address, const void *data,
				size_t length);

/*
 * Gives the host back its pages that lie wholly in a range which came from this gate. They then
 * hold what they did at first: zeroes, or a memory file's bytes. Returns how many bytes, or -1 and
 * errno.
 */
MUST_CHECK int64_t guest_mem_drop(const struct guest_mem *mem, const void *host, uint64_t length);

/* Of `dirty` or `dropped`. */
static inline bool guest_page_is_marked(const _Atomic uint64_t *bitmap, uint64_t page)
{
	return bitmap && bitmap[page / 64] & BIT(page % 64);
}
