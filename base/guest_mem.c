#include "base/guest_mem.h"

#include <string.h>

#include "base/checked.h"

static uint8_t *translate(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	uint8_t *host = mem->host;

	for (unsigned int i = 0; i < mem->region_count; i++) {
		const struct guest_region *region = &mem->regions[i];

		if (address >= region->address &&
		    range_fits(address - region->address, length, region->size))
			return host + (address - region->address);
		host += region->size;
	}
	return NULL;
}

static void mark_dirty(const struct guest_mem *mem, uint64_t offset, uint64_t length)
{
	uint64_t last = (offset + length - 1) / GUEST_PAGE_SIZE;

	/* A word at a time, as the guest picks the length. */
	for (uint64_t page = offset / GUEST_PAGE_SIZE; page <= last; page = (page | 63) + 1) {
		uint64_t bits = UINT64_MAX << (page % 64);

		if (page / 64 == last / 64)
			bits &= UINT64_MAX >> (63 - last % 64);
		atomic_fetch_or_explicit(&mem->dirty[page / 64], bits, memory_order_relaxed);
	}
}

const void *guest_mem_readable(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	return translate(mem, address, length);
}

void *guest_mem_writable(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	uint8_t *host = translate(mem, address, length);

	if (host && length && mem->dirty)
		mark_dirty(mem, (uint64_t)(host - mem->host), length);
	return host;
}

bool guest_mem_write(const struct guest_mem *mem, uint64_t address, const void *data, size_t length)
{
	void *host = guest_mem_writable(mem, address, length);

	if (host)
		memcpy(host, data, length);
	return host;
}
