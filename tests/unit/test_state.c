#include "base/formats/state.h"
#include "tests/unit/unit.h"

struct point {
	uint16_t x;
};

struct sample {
	uint8_t small;
	uint64_t large;
	bool flag;
	char name[4];
	uint8_t blob[2];
	uint8_t bytes[3];
	uint32_t byte_count;
	struct point points[2];
	uint8_t point_count;
};

static const struct state_field point_state[] = { STATE_UINT(1, struct point, x), STATE_END };

static const struct state_field sample_state[] = {
	STATE_UINT(1, struct sample, small),
	STATE_UINT(2, struct sample, large),
	STATE_BOOL(3, struct sample, flag),
	STATE_STRING(4, struct sample, name),
	STATE_BLOB(5, struct sample, blob),
	STATE_BYTES(6, struct sample, bytes, byte_count),
	STATE_ARRAY(8, struct sample, points, point_count, point_state),
	STATE_END,
};

static const struct sample saved = {
	7, 0x1122334455667788, true, "abc", { 1, 2 }, { 3, 4 }, 2, { { 5 }, { 0x106 } }, 2,
};

#define RECORD(tag, length, body) tag "\0" length "\0\0\0" body
#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1
#define POINT(x) RECORD("\10", "\10", RECORD("\1", "\2", x))

/* clang-format off */
static const char encoded[] =
	RECORD("\1", "\1", "\7")
	RECORD("\2", "\10", "\x88\x77\x66\x55\x44\x33\x22\x11")
	RECORD("\3", "\1", "\1")
	RECORD("\4", "\3", "abc")
	RECORD("\5", "\2", "\1\2")
	RECORD("\6", "\2", "\3\4")
	POINT("\5\0")
	POINT("\6\1");
/* clang-format on */

TEST(test_state_is_saved_as_tagged_little_endian_records)
{
	AUTO_BUF struct buf out = { 0 };

	state_save(&out, sample_state, &saved);
	ck_assert_uint_eq(out.length, sizeof(encoded) - 1);
	ck_assert_mem_eq(out.data, encoded, out.length);
}

TEST(test_state_loads_what_was_saved)
{
	static struct sample loaded;

	assert_ok(state_load((struct state_reader){ BYTES(encoded) }, sample_state, &loaded, &err));
	ck_assert_mem_eq(&loaded, &saved, sizeof(saved));
}

TEST(test_state_of_an_older_table_leaves_new_fields_alone_and_widens_integers)
{
	struct sample loaded = { .small = 9, .large = UINT64_MAX };
	struct state_reader older = { BYTES(RECORD("\2", "\1", "\5")) };

	assert_ok(state_load(older, sample_state, &loaded, &err));
	ck_assert_uint_eq(loaded.small, 9);
	ck_assert_uint_eq(loaded.large, 5);
}

static const struct {
	struct state_reader in;
	const char *cause;
} damaged[] = {
	{ { BYTES("\1\0\1") }, "header is cut short" },
	{ { BYTES(RECORD("\1", "\2", "\1")) }, "record 1 is cut short" },
	{ { BYTES("\1\0\xff\xff\xff\xff") }, "record 1 is cut short" },
	{ { BYTES(RECORD("\1", "\2", "\0\1")) }, "small: 256 is out of range" },
	{ { BYTES(RECORD("\1", "\0", "")) }, "small: an integer cannot have 0 bytes" },
	{ { BYTES(RECORD("\2", "\11", "123456789")) }, "cannot have 9 bytes" },
	{ { BYTES(RECORD("\3", "\1", "\2")) }, "flag: 2 is out of range" },
	{ { BYTES(RECORD("\4", "\4", "abcd")) }, "name: not a string" },
	{ { BYTES(RECORD("\4", "\2", "a\0")) }, "name: not a string" },
	{ { BYTES(RECORD("\4", "\2", "a\303")) }, "name: not UTF-8" },
	{ { BYTES(RECORD("\5", "\1", "a")) }, "blob: 1 bytes do not fit" },
	{ { BYTES(RECORD("\6", "\4", "abcd")) }, "bytes: 4 bytes do not fit" },
	{ { BYTES(RECORD("\7", "\0", "")) }, "record 7 is unknown" },
	{ { BYTES(RECORD("\0", "\0", "")) }, "record 0 is unknown" },
	{ { BYTES(RECORD("\3", "\1", "\1") RECORD("\1", "\1", "\1")) }, "out of order" },
	{ { BYTES(RECORD("\1", "\1", "\1") RECORD("\1", "\1", "\1")) }, "small: too many" },
	{ { BYTES(POINT("\1\1") POINT("\1\1") POINT("\1\1")) }, "points: too many" },
};

TEST_EACH(test_state_that_breaks_a_bound_is_refused_by_field, ARRAY_SIZE(damaged))
{
	struct sample loaded = { 0 };

	assert_refused(state_load(damaged[_i].in, sample_state, &loaded, &err), damaged[_i].cause);
}
