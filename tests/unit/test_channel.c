#include <signal.h>
#include <sys/socket.h>

#include "base/formats/channel.h"
#include "tests/unit/unit.h"

static struct loop loop;
static struct channel near, far;
static int ends[2];

static void do_nothing(struct channel *channel)
{
}

static void connect_channels(void)
{
	signal(SIGPIPE, SIG_IGN);
	assert_ok(loop_init(&loop, &err));
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	ck_assert_int_eq(channel_start(&near, &loop, ends[0], do_nothing), 0);
	ck_assert_int_eq(channel_start(&far, &loop, ends[1], do_nothing), 0);
}

static void settle(void)
{
	while (loop_run_once(&loop, 0))
		;
}

TEST(test_channel_delivers_frames_of_every_size_and_holds_back_their_sender)
{
	static uint8_t data[FRAME_PAYLOAD_MAX];
	const uint32_t count = 65;
	struct frame frame;

	connect_channels();
	unit_fill(data, sizeof(data), 1);
	for (uint32_t i = 0; i < count; i++)
		channel_send(&near, i, data, sizeof(data) * i / (count - 1));
	settle();
	ck_assert(!channel_is_idle(&near));

	for (uint32_t i = 0; i < count; i++, channel_take(&far), settle()) {
		ck_assert(channel_peek(&far, &frame));
		ck_assert_uint_eq(frame.type, i);
		ck_assert_uint_eq(frame.length, sizeof(data) * i / (count - 1));
		ck_assert(memcmp(frame.payload, data, frame.length) == 0);
		ck_assert_uint_le(far.in.length, 2 * FRAME_PAYLOAD_MAX);
	}
	ck_assert(channel_is_idle(&near) && !channel_peek(&far, &frame));
}

TEST(test_channel_words_are_little_endian_and_zero_past_the_end)
{
	struct frame frame;

	connect_channels();
	channel_send_words(&near, 1, 0x04030201, 7);
	settle();
	ck_assert(channel_peek(&far, &frame));
	ck_assert_mem_eq(frame.payload, "\1\2\3\4\7\0\0\0", 8);
	ck_assert_uint_eq(frame_word(&frame, 1), 7);
	ck_assert_uint_eq(frame_word(&frame, 2), 0);
}

TEST(test_channel_ends_at_an_oversized_frame_after_those_before_it)
{
	struct frame frame;

	connect_channels();
	ck_assert_int_eq(write(ends[0], "\1\0\0\0\0\0\0\0\2\0\0\0\xff\xff\xff\xff", 16), 16);
	settle();
	ck_assert(channel_peek(&far, &frame) && !far.garbled);
	channel_take(&far);
	ck_assert(!channel_peek(&far, &frame) && far.garbled && far.in_ended);
}

TEST(test_channel_still_gives_the_last_frame_of_a_peer_that_has_gone)
{
	struct frame frame;

	connect_channels();
	ck_assert_int_eq(write(ends[0], "\5\0\0\0\0\0\0\0", 8), 8);
	channel_stop(&near);
	close(ends[0]);
	channel_send_words(&far, 1, 0);
	settle();
	ck_assert(far.out_ended && channel_is_idle(&far));
	ck_assert(channel_peek(&far, &frame) && frame.type == 5);
	channel_take(&far);
	settle();
	ck_assert(far.in_ended && !far.garbled);
}
