#include "sandbox/units.h"
#include "tests/unit/unit.h"

static const struct {
	option_setter *parse;
	const char *text;
	uint64_t value;
} accepted[] = {
	{ units_size_mib, "512m", 512 },     { units_size_mib, "512MiB", 512 },
	{ units_size_mib, "512MB", 512 },    { units_size_mib, "1.5G", 1536 },
	{ units_size_mib, "0.1g", 103 },     { units_size_mib, "1025k", 2 },
	{ units_size_mib, "1b", 1 },	     { units_size_mib, "2T", 2 * MIB },
	{ units_time_ms, "90", 90000 },	     { units_time_ms, "0.25", 250 },
	{ units_time_ms, "90s", 90000 },     { units_time_ms, "500ms", 500 },
	{ units_time_ms, "1h30m", 5400000 }, { units_time_ms, "1.5d", 129600000 },
	{ units_time_ms, "1m0s5ms", 60005 }, { units_time_ms, "0.0001s", 1 },
};

TEST_EACH(test_units_are_read_as_people_type_them, ARRAY_SIZE(accepted))
{
	uint64_t value = 0;

	assert_ok(accepted[_i].parse(&value, accepted[_i].text, &err));
	ck_assert_uint_eq(value, accepted[_i].value);
}

static const struct {
	option_setter *parse;
	const char *text;
	const char *cause;
} refused[] = {
	{ units_size_mib, "512", "needs a unit, as in 512M" },
	{ units_size_mib, "", "not a size" },
	{ units_size_mib, "G", "not a size" },
	{ units_size_mib, "-1G", "not a size" },
	{ units_size_mib, "1.G", "not a size" },
	{ units_size_mib, "1,5G", "not a size" },
	{ units_size_mib, "1G5", "not a size" },
	{ units_size_mib, "1x", "not a size" },
	{ units_size_mib, "18446744073709551616b", "not a size" },
	{ units_size_mib, "16777216T", "too large" },
	{ units_size_mib, "0M", "more than zero" },
	{ units_time_ms, "", "not a time" },
	{ units_time_ms, "soon", "not a time" },
	{ units_time_ms, "1h30", "not a time" },
	{ units_time_ms, "30m1h", "not a time" },
	{ units_time_ms, "1s1s", "not a time" },
	{ units_time_ms, "1ms1ms", "not a time" },
	{ units_time_ms, "1.2.3", "not a time" },
	{ units_time_ms, "999999999999d", "too long" },
	{ units_time_ms, "0", "more than zero" },
};

TEST_EACH(test_units_refuse_what_is_unclear_and_store_nothing, ARRAY_SIZE(refused))
{
	uint64_t value = 7;

	assert_refused(refused[_i].parse(&value, refused[_i].text, &err), refused[_i].cause);
	ck_assert_uint_eq(value, 7);
}
