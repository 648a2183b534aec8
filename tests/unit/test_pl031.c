#include "base/clock.h"
#include "devices/pl031.h"
#include "tests/unit/unit.h"

enum {
	DATA = 0x00,
	MATCH = 0x04,
	LOAD = 0x08,
	CONTROL = 0x0c,
	IDS = 0xfe0
};

static uint32_t read_word(struct pl031 *rtc, uint64_t offset)
{
	return (uint32_t)rtc->io.read(&rtc->io, offset, 4);
}

static uint32_t now_s(void)
{
	return (uint32_t)(clock_ns(CLOCK_REALTIME) / NS_PER_S);
}

TEST(test_pl031_starts_at_the_hosts_time)
{
	uint32_t start = now_s();
	struct pl031 rtc;

	pl031_init(&rtc);

	uint32_t time = read_word(&rtc, DATA);

	ck_assert(start <= time && time <= now_s());
	ck_assert_uint_eq(read_word(&rtc, CONTROL), 1);
}

TEST(test_pl031_keeps_the_time_that_was_set_through_a_snapshot)
{
	uint32_t start = now_s();
	AUTO_BUF struct buf saved = { 0 };
	struct pl031 rtc, clone;

	pl031_init(&rtc);
	pl031_init(&clone);
	rtc.io.write(&rtc.io, LOAD, 4, 1000);
	rtc.io.write(&rtc.io, MATCH, 4, 2000);
	state_save_record(&saved, 1, pl031_state, &rtc);

	struct state_reader in = { saved.data, saved.length };

	assert_ok(state_load_record(&in, 1, pl031_state, &clone, &err));

	uint32_t elapsed = read_word(&clone, DATA) - 1000;

	ck_assert_uint_le(elapsed, now_s() - start);
	ck_assert(read_word(&clone, LOAD) == 1000 && read_word(&clone, MATCH) == 2000);
}

TEST(test_pl031_has_the_ids_that_linux_looks_for)
{
	uint64_t ids = 0;
	struct pl031 rtc;

	pl031_init(&rtc);
	for (unsigned int i = 0; i < 8; i++)
		ids |= (uint64_t)read_word(&rtc, IDS + 4 * i) << 8 * i;
	ck_assert_uint_eq(ids & 0xfffff, 0x41031);
	ck_assert_uint_eq(ids >> 32, 0xb105f00d);
}

TEST(test_pl031_ignores_writes_to_any_other_byte)
{
	struct pl031 rtc;

	pl031_init(&rtc);
	for (uint64_t offset = 0; offset < PL031_SIZE; offset++) {
		if (offset != MATCH && offset != LOAD)
			rtc.io.write(&rtc.io, offset, 1, 0xff);
		rtc.io.read(&rtc.io, offset, 1);
	}
	ck_assert(!rtc.offset_s && !rtc.loaded && !rtc.match);
	ck_assert_uint_eq(pl031_counts.missed_read_count, IDS - 7);
	ck_assert_uint_eq(pl031_counts.missed_write_count, PL031_SIZE - 5);
	ck_assert_uint_eq(pl031_counts.error_count, IDS - 7 + PL031_SIZE - 5);
}
