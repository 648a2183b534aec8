/*
 * The metadata service, from frames up. A step is a raw frame, or a segment whose numbers count
 * from those that the service expects, so that a mutation can change a request and stay in order.
 */
#include "base/clock.h"
#include "devices/mmds_link.h"
#include "devices/mmds_packet.h"
#include "tests/fuzz/fuzz.h"

#define SERVICE_ADDRESS 0xa9fe0707
#define GUEST_ADDRESS 0xa9fe0001
#define DATA_MAX 3000
#define FRAMES_MAX 10000 /* in a row, beyond which the service is taken never to stop */

static struct mmds mmds;
static struct mmds_link *service;
/* By the guest's port: what the service has acknowledged, and how far it has sent. */
static struct {
	uint32_t sequence, ack;
} flows[UINT8_MAX + 1];

static void divert(struct input frame, size_t checksum_offset)
{
	struct iovec whole = { (void *)frame.data, frame.left }, start;
	struct iov_cursor cursor = iov_cursor(&whole, 1);

	if (!mmds_link_divert(service, &cursor, checksum_offset, clock_ns(CLOCK_MONOTONIC), &start))
		ck_assert(start.iov_len + cursor.left == frame.left);
}

static void send_frame(struct input step)
{
	size_t checksum_offset = take_u8(&step) ?: SIZE_MAX;

	divert(step, checksum_offset);
}

static void send_segments(struct input step)
{
	uint8_t frame[MMDS_HEADERS_MAX + DATA_MAX], port = take_u8(&step), count = take_u8(&step);
	uint32_t sequence = take_u32(&step), ack = take_u32(&step);
	struct mmds_segment segment = { .flags = take_u8(&step) };

	segment.window = take_u16(&step);
	segment.mss = take_u16(&step);
	segment.data = step.data;
	segment.length = MIN(step.left, DATA_MAX);
	for (; count--; port++) {
		struct mmds_flow flow = { .guest_address = SERVICE_ADDRESS,
					  .guest_port = MMDS_PORT,
					  .service_port = port };

		segment.sequence = flows[port].sequence + sequence;
		segment.ack = flows[port].ack + ack;

		size_t length = mmds_packet_write_tcp(frame, GUEST_ADDRESS, &flow, &segment);

		divert((struct input){ frame, length }, SIZE_MAX);
	}
}

static void receive(struct input step)
{
	struct iovec frame;
	int count = 0;

	fuzz_pass_time(take_u16(&step));
	while ((frame = mmds_link_next_frame(service, clock_ns(CLOCK_MONOTONIC))).iov_len) {
		struct mmds_flow flow;
		struct mmds_segment segment;

		ck_assert(frame.iov_len <= ETH_FRAME_LEN && ++count < FRAMES_MAX);
		if (mmds_packet_parse(GUEST_ADDRESS, frame.iov_base, frame.iov_len, &flow,
				      &segment) != MMDS_PACKET_TCP)
			continue;
		flows[(uint8_t)flow.service_port].sequence = segment.ack;
		flows[(uint8_t)flow.service_port].ack =
			segment.sequence + segment.length + !!(segment.flags & (TH_SYN | TH_FIN));
	}
	mmds_link_deadline_ns(service);
}

static void write_document(struct input step)
{
	bool patches = take_u8(&step) & 1;
	json_auto_t *value = json_loadb((const char *)step.data, step.left, JSON_DECODE_ANY, NULL);

	if (value)
		succeeds((patches ? mmds_store_patch : mmds_store_put)(&mmds.store, value, &err));
}

static void (*const actions[])(struct input step) = { send_frame, send_segments, receive,
						      write_document };

void fuzz_one(struct input in)
{
	struct input step = next_step(&in);
	uint8_t flags = take_u8(&step);
	struct mmds_config config = { flags & 1 ? MMDS_V2 : MMDS_V1, SERVICE_ADDRESS, flags & 2 };

	memset(flows, 0, sizeof(flows));
	mmds = (struct mmds){ .store.size_max = 2 * KIB };
	assert_ok(mmds_configure(&mmds, &config, &err));
	service = mmds_link_open(&mmds);
	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);

		action(step);
	}
	mmds_link_close(service);
	mmds_store_destroy(&mmds.store);
}
