#include "base/guest_mem.h"
#include "tests/unit/unit.h"

#define PAGES 200
#define LOW_SIZE (150 * GUEST_PAGE_SIZE)
#define HIGH_SIZE (PAGES * GUEST_PAGE_SIZE - LOW_SIZE)
#define HIGH (4 * GIB)

static uint8_t ram[PAGES * GUEST_PAGE_SIZE];
static _Atomic uint64_t dirty[4];
static const struct guest_mem mem = {
	.host = ram,
	.size = sizeof(ram),
	.regions = { { 0, LOW_SIZE }, { HIGH, HIGH_SIZE } },
	.region_count = 2,
	.dirty = dirty,
};

static const struct {
	uint64_t address, length;
	const uint8_t *host;
} ranges[] = {
	{ 0, LOW_SIZE, ram },
	{ LOW_SIZE - 1, 1, ram + LOW_SIZE - 1 },
	{ HIGH, HIGH_SIZE, ram + LOW_SIZE },
	{ HIGH + 5, 0, ram + LOW_SIZE + 5 },
	{ LOW_SIZE - 1, 2, NULL }, /* contiguous on the host, but not in the guest */
	{ LOW_SIZE, 1, NULL },
	{ HIGH - 1, 2, NULL },
	{ HIGH, HIGH_SIZE + 1, NULL },
	{ 1, UINT64_MAX, NULL },
	{ HIGH + 1, -HIGH, NULL },
	{ UINT64_MAX, 2, NULL },
};

TEST_EACH(test_guest_mem_translates_only_what_lies_in_one_region, ARRAY_SIZE(ranges))
{
	ck_assert_ptr_eq(guest_mem_readable(&mem, ranges[_i].address, ranges[_i].length),
			 ranges[_i].host);
	ck_assert(!dirty[0] && !dirty[1] && !dirty[2] && !dirty[3]);
	ck_assert_ptr_eq(guest_mem_writable(&mem, ranges[_i].address, ranges[_i].length),
			 ranges[_i].host);
}

TEST(test_guest_mem_marks_exactly_the_pages_that_may_be_written)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		uint64_t start = unit_random(&seed) % LOW_SIZE;
		uint64_t length = unit_random(&seed) % (LOW_SIZE - start + 1) >> (round % 16);

		memset(dirty, 0, sizeof(dirty));
		ck_assert(guest_mem_writable(&mem, start, length));
		for (uint64_t page = 0; page < PAGES; page++) {
			bool touched = length && start < (page + 1) * GUEST_PAGE_SIZE &&
				       start + length > page * GUEST_PAGE_SIZE;

			if (touched != (dirty[page / 64] >> (page % 64) & 1))
				ck_abort_msg("page %ju of round %d", (uintmax_t)page, round);
		}
	}
}

TEST(test_guest_mem_counts_dirty_pages_without_the_hole)
{
	ck_assert(guest_mem_write(&mem, HIGH, "x", 1));
	ck_assert_int_eq(ram[LOW_SIZE], 'x');
	ck_assert_uint_eq(dirty[150 / 64], BIT(150 % 64));
	ck_assert(!guest_mem_write(&mem, LOW_SIZE - 1, "yy", 2));
	ck_assert_int_eq(ram[LOW_SIZE - 1], 0);
}
