/* The gate to guest memory. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/guest_mem.h"
#include "tests/exhaustive/exhaustive.h"

/* A region has 1 to CHOICES bytes, and a gap 0 to CHOICES - 1. */
#define CHOICES 3
#define SPAN_MAX (GUEST_REGIONS_MAX * (2 * CHOICES - 1))
/* Two whole words of a bitmap, and part of a third. */
#define DIRTY_PAGES 130
#define DIRTY_WORDS 3
#define DROPPED_PAGES 3

/* Where a narrower or a signed type would go wrong. 0 also stands for 2^64. */
static const uint64_t edges[] = { 0, BIT(32), BIT(63) };

static uint8_t *model_translate(const struct guest_mem *mem, wide address, wide length)
{
	uint8_t *host = mem->host;

	for (unsigned int i = 0; i < mem->region_count; host += mem->regions[i++].size) {
		wide start = mem->regions[i].address, end = start + mem->regions[i].size;

		if (start <= address && address + length <= end)
			return host + (size_t)(address - start);
	}
	return NULL;
}

static void try_range(const struct guest_mem *mem, uint64_t address, uint64_t length)
{
	uint8_t *host = model_translate(mem, address, length);
	uint8_t data[SPAN_MAX], wanted[SPAN_MAX] = { 0 };

	cases++;
	expect(guest_mem_readable(mem, address, length) == host);
	expect(guest_mem_writable(mem, address, length) == host);

	memset(data, 1, sizeof(data));
	memset(mem->host, 0, mem->size);
	if (host)
		memset(wanted + (host - mem->host), 1, length);
	expect(guest_mem_write(mem, address, data, length) == (host != NULL));
	expect(!memcmp(mem->host, wanted, mem->size));
}

static void try_ranges_near(const struct guest_mem *mem, uint64_t start, uint64_t span)
{
	ARRAY_FOR_EACH(distance, edges) {
		ARRAY_FOR_EACH(length, edges) {
			for (uint64_t i = 0; i <= span + 2; i++)
				for (uint64_t j = 0; j <= span + 2; j++)
					try_range(mem, start + *distance + i - 1, *length + j - 1);
		}
	}
}

/* Tries the layout just above, across and just below each edge. */
static void try_layout(struct guest_mem layout, uint64_t span)
{
	layout.host = allocate(layout.size);
	ARRAY_FOR_EACH(edge, edges) {
		const uint64_t starts[] = { *edge, *edge - span, *edge ? *edge - 1 : 1 };

		ARRAY_FOR_EACH(start, starts) {
			struct guest_mem mem = layout;

			for (unsigned int i = 0; i < mem.region_count; i++)
				mem.regions[i].address += *start;
			try_ranges_near(&mem, *start, span);
		}
	}
	free(layout.host);
}

static void add_a_region(struct guest_mem layout, uint64_t span)
{
	for (uint64_t gap = 0; gap < (layout.region_count ? CHOICES : 1); gap++) {
		for (uint64_t size = 1; size <= CHOICES; size++) {
			struct guest_mem longer = layout;

			longer.regions[longer.region_count++] =
				(struct guest_region){ span + gap, size };
			longer.size += size;
			try_layout(longer, span + gap + size);
			if (longer.region_count < GUEST_REGIONS_MAX)
				add_a_region(longer, span + gap + size);
		}
	}
}

void check_ranges(void)
{
	add_a_region((struct guest_mem){ 0 }, 0);
}

/* The pages with a byte in [start, end) are marked, and no other. Clears the bitmap. */
static void expect_marked(_Atomic uint64_t *bitmap, size_t words, uint64_t start, uint64_t end)
{
	for (uint64_t page = 0; page < words * 64; page++)
		expect(guest_page_is_marked(bitmap, page) ==
		       (MAX(start, page * GUEST_PAGE_SIZE) <
			MIN(end, (page + 1) * GUEST_PAGE_SIZE)));
	memset((void *)bitmap, 0, words * sizeof(*bitmap));
}

/* Counts through the offsets 0, 1, page_size - 1, page_size, page_size + 1... */
static uint64_t near_a_boundary(uint64_t nth, uint64_t page_size)
{
	return (nth + 1) / 3 * page_size + (nth + 1) % 3 - 1;
}

void check_dirty_pages(void)
{
	const uint64_t low = GUEST_PAGE_SIZE, size = DIRTY_PAGES * GUEST_PAGE_SIZE;
	struct guest_mem mem = {
		.host = reserve(low + size),
		.regions = { { 0, low }, { GIB, size } },
		.region_count = 2,
		.dirty = allocate(DIRTY_WORDS * sizeof(uint64_t)),
	};

	for (uint64_t first = 0; first <= 3 * DIRTY_PAGES; first++) {
		for (uint64_t last = first; last <= 3 * DIRTY_PAGES + 1; last++, cases++) {
			uint64_t start = near_a_boundary(first, GUEST_PAGE_SIZE);
			uint64_t end = near_a_boundary(last, GUEST_PAGE_SIZE);
			bool fits = end <= size;

			expect(!guest_mem_readable(&mem, GIB, end) == !fits);
			expect(!guest_mem_writable(&mem, GIB + start, end - start) == !fits);
			expect_marked(mem.dirty, DIRTY_WORDS, low + start, fits ? low + end : 0);
		}
	}
	free((void *)mem.dirty);
}

static void try_drop(const struct guest_mem *mem, size_t words, uint64_t start, uint64_t end)
{
	uint64_t first = mem->size, dropped = 0;

	cases++;
	memset(mem->host, 1, mem->size);
	int64_t result = guest_mem_drop(mem, mem->host + start, end - start);

	for (uint64_t page = 0; page < mem->size; page += mem->page_size) {
		bool is_within = start <= page && page + mem->page_size <= end;

		expect(mem->host[page] == !is_within);
		expect(mem->host[page + mem->page_size - 1] == !is_within);
		if (is_within) {
			first = MIN(first, page);
			dropped += mem->page_size;
		}
	}
	expect(result == (int64_t)dropped);
	expect_marked(mem->dirty, words, first, first + dropped);
	expect_marked(mem->dropped, words, first, first + dropped);
}

void check_dropped_pages(void)
{
	for (uint64_t host_pages = 1; host_pages <= 2; host_pages++) {
		uint64_t page_size = host_pages * (uint64_t)getpagesize();
		size_t words = DROPPED_PAGES * page_size / GUEST_PAGE_SIZE / 64 + 1;
		struct guest_mem mem = {
			.host = reserve(DROPPED_PAGES * page_size),
			.size = DROPPED_PAGES * page_size,
			.page_size = page_size,
			.dirty = allocate(words * sizeof(uint64_t)),
			.dropped = allocate(words * sizeof(uint64_t)),
		};

		for (uint64_t first = 0; first <= 3 * DROPPED_PAGES; first++)
			for (uint64_t last = first; last <= 3 * DROPPED_PAGES; last++)
				try_drop(&mem, words, near_a_boundary(first, page_size),
					 near_a_boundary(last, page_size));

		/* Now the host refuses. */
		munmap(mem.host, mem.size);
		expect(guest_mem_drop(&mem, mem.host, mem.size) == -1);
		expect_marked(mem.dirty, words, 0, 0);
		free((void *)mem.dirty);
		free((void *)mem.dropped);
	}
}
