/* The metadata service against a scripted guest, on a clock that the tests turn. */
#include <netinet/in.h>

#include "base/clock.h"
#include "base/formats/http.h"
#include "devices/mmds_link.h"
#include "devices/mmds_tcp.h"
#include "tests/unit/unit.h"

#define GUEST_ADDRESS 0xc0000202
#define LARGE_SIZE 20000
#define GET_SMALL "GET /small HTTP/1.1\r\n\r\n"
#define GET_LARGE "GET /large HTTP/1.1\r\n\r\n"

/* Offsets in a frame. */
enum {
	TYPE = 12,
	IP = 14,
	DESTINATION = IP + 16,
	TCP = IP + 20
};

struct client {
	uint16_t port;
	uint16_t window;
	uint16_t mss;
	uint32_t sequence;
	uint32_t ack;
};

static struct mmds mmds = { .config.address = MMDS_ADDRESS_DEFAULT, .store.size_max = MIB };
static struct mmds_link *service;
static uint64_t now_ns = 1000 * NS_PER_S;
static uint8_t frame[8192];
static size_t frame_length;

/* The last segment from the service, its port, and all the data that came in order. */
static struct mmds_segment got;
static uint16_t got_port;
static char stream[2 * LARGE_SIZE];
static size_t stream_length;

static void start(void)
{
	static char large[LARGE_SIZE];
	json_auto_t *document = json_pack("{ss ss%}", "small", "value", "large",
					  memset(large, 'x', sizeof(large)), sizeof(large));

	assert_ok(mmds_store_put(&mmds.store, document, &err));
	service = mmds_link_open(&mmds);
}

/* The frame is copied to a block of its exact size, so that reading beyond it is caught. */
static bool offer(size_t checksum_offset)
{
	AUTO_FREE void *copy = memcpy(malloc(frame_length), frame, frame_length);
	struct iovec whole = { copy, frame_length }, first;
	struct iov_cursor cursor = iov_cursor(&whole, 1);

	return mmds_link_divert(service, &cursor, checksum_offset, now_ns, &first);
}

/* With the roles swapped, the service's own writer and parser serve the guest too. */
static void build(const struct client *client, uint8_t flags, const char *text)
{
	struct mmds_flow flow = { .guest_address = MMDS_ADDRESS_DEFAULT,
				  .guest_port = MMDS_PORT,
				  .service_port = client->port };
	struct mmds_segment segment = { client->sequence, client->ack, flags,
					client->window,	  client->mss, (const uint8_t *)text,
					strlen(text) };

	frame_length = mmds_packet_write_tcp(frame, GUEST_ADDRESS, &flow, &segment);
}

static void say(struct client *client, uint8_t flags, const char *text)
{
	build(client, flags, text);
	ck_assert(offer(SIZE_MAX));
	client->sequence += strlen(text) + !!(flags & (TH_SYN | TH_FIN));
}

static bool hear(void)
{
	struct iovec next = mmds_link_next_frame(service, now_ns);
	struct mmds_flow flow;

	if (!next.iov_len)
		return false;
	ck_assert_int_eq(mmds_packet_parse(GUEST_ADDRESS, next.iov_base, next.iov_len, &flow, &got),
			 MMDS_PACKET_TCP);
	ck_assert_uint_eq(((uint8_t *)next.iov_base)[IP + 8], 1); /* the TTL */
	got_port = flow.service_port;
	return true;
}

/* Takes all that the service has to say, without acknowledging it. Returns the flags seen. */
static uint8_t listen_to(struct client *client)
{
	uint8_t flags = 0;

	while (hear()) {
		flags |= got.flags;
		ck_assert_uint_le(got.length, client->mss ?: TCP_MSS_DEFAULT);
		if (got.sequence != client->ack)
			continue;
		if (got.length)
			memcpy(stream + stream_length, got.data, got.length);
		stream_length += got.length;
		client->ack += got.length + !!(got.flags & TH_FIN);
	}
	return flags;
}

static uint8_t converse(struct client *client)
{
	uint8_t flags = 0;

	for (uint8_t more; (more = listen_to(client)); flags |= more)
		say(client, TH_ACK, "");
	return flags;
}

/* Its sequence numbers wrap within the first request. */
static struct client dial(uint16_t port)
{
	struct client client = { port, .window = 4000, .mss = 1000, .sequence = UINT32_MAX - 5 };

	say(&client, TH_SYN, "");
	ck_assert(hear() && got.flags == (TH_SYN | TH_ACK) && got.ack == client.sequence);
	client.ack = got.sequence + 1;
	say(&client, TH_ACK, "");
	return client;
}

/* Takes the first response off the stream. */
static void assert_answer(unsigned int status, size_t body_length)
{
	struct http_message response = { .is_response = true, .body_max = MIB };

	ck_assert_int_eq(http_parse(&response, stream, &stream_length, &err), 1);
	ck_assert_uint_eq(response.status, status);
	if (status == 200)
		ck_assert_uint_eq(response.body_length, body_length);
	stream_length -= response.length;
	memmove(stream, stream + response.length, stream_length);
}

static void assert_it_serves(struct client *client)
{
	say(client, TH_ACK, GET_SMALL);
	converse(client);
	assert_answer(200, strlen("value"));
}

static void wait_for_timeout(void)
{
	ck_assert(!hear() && mmds_link_deadline_ns(service) != UINT64_MAX);
	now_ns = mmds_link_deadline_ns(service);
}

static uint64_t open_connections(void)
{
	return mmds_counts.connections_created - mmds_counts.connections_destroyed;
}

TEST(test_mmds_pipelined_requests_are_answered_after_a_half_close)
{
	start();

	struct client client = dial(1);

	say(&client, TH_ACK | TH_FIN, GET_LARGE "GET /none HTTP/1.1\r\n\r\n" GET_SMALL);
	ck_assert_uint_eq(converse(&client), TH_ACK | TH_PUSH | TH_FIN);
	assert_answer(200, LARGE_SIZE);
	assert_answer(404, 0);
	assert_answer(200, strlen("value"));
	ck_assert(!open_connections() && mmds_link_deadline_ns(service) == UINT64_MAX);
}
END_TEST

TEST(test_mmds_early_repeated_and_overlapping_data_is_taken_once)
{
	static const struct {
		uint32_t from, to, acked;
	} parts[] = { { 10, 23, 0 }, { 0, 8, 8 }, { 0, 4, 8 }, { 4, 12, 12 }, { 10, 23, 23 } };

	start();

	struct client client = dial(1);
	uint32_t first = client.sequence;

	ARRAY_FOR_EACH(part, parts) {
		AUTO_FREE char *text = strndup(&GET_SMALL[part->from], part->to - part->from);

		client.sequence = first + part->from;
		say(&client, TH_ACK, text);
		ck_assert(listen_to(&client) && got.ack == first + part->acked);
	}
	assert_answer(200, strlen("value"));
}
END_TEST

TEST(test_mmds_keeps_to_the_window_and_probes_a_shut_one_for_ever)
{
	start();

	struct client client = dial(1);

	say(&client, TH_ACK, GET_LARGE);
	listen_to(&client);
	ck_assert_uint_eq(stream_length, client.window);
	client.window = 0;
	for (int i = 0; i < 50; i++) {
		say(&client, TH_ACK, "");
		wait_for_timeout();
		ck_assert(hear() && got.sequence == client.ack - 1 && !got.length);
	}
	client.window = 1;
	say(&client, TH_ACK, "");
	listen_to(&client);
	ck_assert_uint_eq(got.length, 1);
	client.window = UINT16_MAX;
	say(&client, TH_ACK, "");
	converse(&client);
	assert_answer(200, LARGE_SIZE);
}
END_TEST

TEST(test_mmds_sends_a_lost_syn_segment_and_fin_again)
{
	struct client client = { 1, .window = UINT16_MAX, .mss = MMDS_MSS };

	start();
	say(&client, TH_SYN, "");
	ck_assert(hear());
	client.ack = got.sequence + 1;
	wait_for_timeout();
	ck_assert(hear() && got.flags & TH_SYN && got.sequence == client.ack - 1);
	client.sequence = 0;
	say(&client, TH_SYN, "");
	ck_assert(hear() && got.flags & TH_SYN && got.sequence == client.ack - 1);

	say(&client, TH_ACK, "GET /large HTTP/1.0\r\n\r\n");
	ck_assert(hear() && listen_to(&client) & TH_FIN && !stream_length);
	wait_for_timeout();
	ck_assert(converse(&client) & TH_FIN);
	assert_answer(200, LARGE_SIZE);
	say(&client, TH_ACK | TH_FIN, "");
	ck_assert(hear() && got.ack == client.sequence && !open_connections());
}
END_TEST

TEST(test_mmds_gives_up_on_a_guest_that_acknowledges_nothing)
{
	int tries = 0;

	start();

	struct client client = dial(1);

	say(&client, TH_ACK, GET_SMALL);
	for (; hear() && !(got.flags & TH_RST); tries++)
		wait_for_timeout();
	ck_assert(tries == 16 && got.flags & TH_RST && !open_connections());
}
END_TEST

TEST(test_mmds_ignores_acks_and_resets_from_outside_the_window)
{
	start();

	struct client client = dial(1), wild = client;

	wild.ack += 100;
	wild.sequence += 100000;
	say(&wild, TH_ACK, "");
	say(&wild, TH_RST, "");
	assert_it_serves(&client);
	say(&client, TH_RST, "");
	ck_assert(!hear() && !open_connections());
}
END_TEST

TEST(test_mmds_resets_what_is_for_no_connection_and_drops_a_backlog)
{
	struct client stray = { 1, .ack = 77 };
	int resets = 0;

	start();
	say(&stray, TH_RST, "");
	ck_assert(!hear());
	for (int i = 0; i < 1000; i++)
		say(&stray, TH_ACK, GET_SMALL);
	for (; hear(); resets++)
		ck_assert(got.flags == TH_RST && got.sequence == 77);
	ck_assert(resets && resets + mmds_counts.tx_errors == 1000 && mmds_counts.tx_errors);
}
END_TEST

TEST(test_mmds_port_that_is_dialled_anew_gets_a_new_connection)
{
	struct client old = { 1, .sequence = 5 };

	start();
	say(&old, TH_SYN, "");

	struct client client = dial(1);

	assert_it_serves(&client);
	ck_assert_uint_eq(open_connections(), 1);
}
END_TEST

TEST(test_mmds_broken_http_gets_400_and_an_endless_head_a_reset)
{
	start();

	struct client client = dial(1);

	say(&client, TH_ACK, "GET /\x01\r\n\r\n" GET_SMALL);
	ck_assert(converse(&client) & TH_FIN);
	assert_answer(400, 0);
	ck_assert_uint_eq(stream_length, 0);

	client = dial(2);
	say(&client, TH_ACK, "GET / HTTP/1.1\r\n");
	for (int lines = 0; !(listen_to(&client) & TH_RST); lines++) {
		ck_assert_int_le(lines, MMDS_TCP_INPUT_SIZE / 20);
		say(&client, TH_ACK, "Header: twenty bytes\r\n");
	}
	ck_assert_uint_eq(got.window, 0);
}
END_TEST

TEST(test_mmds_full_table_evicts_only_the_longest_silent)
{
	struct client clients[MMDS_CONNECTIONS_MAX], late = { 99 };

	start();
	for (int i = 0; i < MMDS_CONNECTIONS_MAX; i++, now_ns++)
		clients[i] = dial(i);
	assert_it_serves(&clients[0]);
	say(&late, TH_SYN, "");
	ck_assert(!hear());

	now_ns += MMDS_EVICTION_S * NS_PER_S;
	say(&late, TH_SYN, "");
	ck_assert(hear() && got.flags & TH_RST && got_port == 1 && got.sequence == clients[1].ack);
	ck_assert(hear() && got.flags & TH_SYN && got_port == late.port);
	ck_assert_uint_eq(open_connections(), MMDS_CONNECTIONS_MAX);
	for (int i = 2; i < MMDS_CONNECTIONS_MAX; i++)
		assert_it_serves(&clients[i]);
}
END_TEST

static void add_vlan_tag(void)
{
	memmove(frame + TYPE + 4, frame + TYPE, frame_length - TYPE);
	memcpy(frame + TYPE, (uint8_t[]){ 0x81, 0, 0, 0 }, 4);
	frame_length += 4;
}

TEST(test_mmds_takes_its_frames_in_any_disguise_and_leaves_the_others)
{
	start();
	build(&(struct client){ 0 }, TH_SYN, "");
	frame[IP + 9] = IPPROTO_UDP;
	for (int tags = 0; tags < 100; tags++, add_vlan_tag())
		ck_assert(offer(SIZE_MAX) && !hear());

	build(&(struct client){ 0 }, TH_SYN, "");
	frame[DESTINATION + 3]--;
	ck_assert(!offer(SIZE_MAX) && !offer(TCP + 16));
	for (size_t checksum_offset = 0; checksum_offset < TCP; checksum_offset++)
		ck_assert(offer(checksum_offset) && !hear());
	add_vlan_tag();
	ck_assert(!offer(SIZE_MAX));
}
END_TEST

TEST(test_mmds_passes_on_the_bytes_that_it_judged)
{
	start();
	build(&(struct client){ 0 }, TH_SYN, "");
	frame[DESTINATION + 3]--;

	struct iovec whole = { frame, 1000 }, first;
	struct iov_cursor rest = iov_cursor(&whole, 1);

	ck_assert(!mmds_link_divert(service, &rest, SIZE_MAX, now_ns, &first));
	frame[DESTINATION + 3]++;
	ck_assert(first.iov_len >= TCP && first.iov_len + rest.left == whole.iov_len);
	ck_assert_uint_eq(((uint8_t *)first.iov_base)[DESTINATION + 3], 253);
}
END_TEST

/* A segment that the connection would take, but for a few bytes, its flags or its length. */
static void say_garbage(struct client *client, uint64_t *seed)
{
	static const char *const texts[] = { "", "", GET_SMALL, GET_LARGE, "PUT /", "\r\n" };
	uint8_t flags = unit_random(seed) % 16 ? TH_ACK : unit_random(seed);
	const char *text = texts[unit_random(seed) % ARRAY_SIZE(texts)];

	client->window = unit_random(seed) % 3000;
	client->mss = unit_random(seed) % 2000;
	build(client, flags, text);
	if (unit_random(seed) % 8 == 0) {
		unit_fill(frame + frame_length, sizeof(frame) - frame_length, *seed);
		frame_length = 1 + unit_random(seed) % (unit_random(seed) % 2 ? 80 : sizeof(frame));
	}
	while (unit_random(seed) % 3 == 0)
		frame[unit_random(seed) % MIN(frame_length, 80)] = unit_random(seed);
	if (!offer(SIZE_MAX))
		ck_assert(frame[TYPE] != 8 || frame[TYPE + 1] ||
			  memcmp(frame + DESTINATION, "\xa9\xfe\xa9\xfe", 4) != 0);
}

/*
 * Follows the service's numbers, so that the garbage reaches deep, and dials again after a reset.
 */
static void follow(struct client *client)
{
	struct mmds_flow flow;

	for (struct iovec next; (next = mmds_link_next_frame(service, now_ns)).iov_len;) {
		ck_assert_uint_le(next.iov_len, ETH_FRAME_LEN);
		if (mmds_packet_parse(GUEST_ADDRESS, next.iov_base, next.iov_len, &flow, &got) !=
			    MMDS_PACKET_TCP ||
		    flow.service_port != client->port)
			continue;
		client->sequence = got.ack;
		client->ack = got.sequence + got.length + !!(got.flags & (TH_SYN | TH_FIN));
		if (got.flags & (TH_RST | TH_FIN))
			say(client, TH_SYN, "");
	}
}

TEST_EACH(test_mmds_still_serves_after_seeded_garbage, 4)
{
	struct client client = { 1 };
	uint64_t seed = _i + 1;

	start();
	for (int i = 0; i < 4000; i++) {
		say_garbage(&client, &seed);
		now_ns += unit_random(&seed) % (100 * NS_PER_MS);
		follow(&client);
	}
	ck_assert_uint_gt(mmds_counts.rx_no_token, 100); /* that many requests got through */
	while (mmds_link_deadline_ns(service) != UINT64_MAX) {
		now_ns = MAX(now_ns, mmds_link_deadline_ns(service));
		while (mmds_link_next_frame(service, now_ns).iov_len)
			;
	}
	now_ns += MMDS_EVICTION_S * NS_PER_S;
	client = dial(1);
	assert_it_serves(&client);
	mmds_link_close(service);
	ck_assert(!open_connections());
}
END_TEST
