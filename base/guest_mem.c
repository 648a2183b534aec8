#include "base/guest_mem.h"

#include <string.h>
#include <sys/mman.h>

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

static void mark(_Atomic uint64_t *bitmap, uint64_t offset, uint64_t length)
{
	uint64_t last = (offset + length - 1) / GUEST_PAGE_SIZE;

	if (!bitmap)
		return;
	/* A word at a time, as the guest picks the length. */
	for (uint64_t page = offset / GUEST_PAGE_SIZE; page <= last; page = (page | 63) + 1) {
		uint64_t bits = UINT64_MAX << (page % 64);

		if (page / 64 == last / 64)
			bits &= UINT64_MAX >> (63 - last % 64);
		atomic_fetch_or_explicit(&bitmap[page / 64], bits, memory_order_relaxed);
	}
}

const void *guest_mem_readable(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	return translate(mem, address, length);
}

void *guest_mem_writable(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	uint8_t *host = translate(mem, address, length);

	if (host && length)
		mark(mem->dirty, (uint64_t)(host - mem->host), length);
	return host;
}

bool guest_mem_write(const struct guest_mem *mem, uint64_t address, const void *data, size_t length)
{
	void *host = guest_mem_writable(mem, address, length);

	if (host)
		memcpy(host, data, length);
	return host;
}

int64_t guest_mem_drop(const struct guest_mem *mem, const void *host, uint64_t length)
{
	uint64_t offset = (uint64_t)((const uint8_t *)host - mem->host);
	uint64_t start = align_up(offset, mem->page_size);
	uint64_t end = align_down(offset + length, mem->page_size);

	if (start >= end)
		return 0;
	if (madvise(mem->host + start, end - start, MADV_DONTNEED) < 0)
		return -1;
	mark(mem->dirty, start, end - start);
	mark(mem->dropped, start, end - start);
	return (int64_t)(end - start);
}
