/* The life of a vsock connection: opening, flow control and closing. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/unix_socket.h"
#include "tests/unit/vsock_driver.h"

#define PORT 52
#define FIRST_HOST_PORT 1073741824

static uint8_t data[4 * MIB];

static struct stream start_connected(void)
{
	guest_start(VIRTQ_SIZE_MAX);
	unit_fill(data, sizeof(data), 1);
	return connect_to_guest(PORT);
}

static struct stream start_with_window(bool is_narrow)
{
	struct stream stream = start_connected();

	while (is_narrow && stream.device_window > 64 * KIB)
		stream = connect_to_guest(PORT);
	return stream;
}

/* Writes `data` until the device grants no more credit, or it has all gone. */
static void guest_write_until_stalled(struct stream *stream)
{
	struct packet packet;
	size_t length;

	do {
		while (guest_poll(stream, &packet))
			ck_assert_uint_eq(packet.header.op, OP(CREDIT_UPDATE));
		length = MIN(MIN(guest_credit(stream), 9001), sizeof(data) - stream->sent);
		guest_write(stream, data + stream->sent, length);
	} while (length);
}

/* Reads up to `limit` bytes, which must continue `data`. Returns the new offset. */
static size_t host_read_some(int fd, size_t offset, size_t limit)
{
	static uint8_t received[sizeof(data)];

	driver_settle(driver);

	ssize_t length = read(fd, received, limit);

	ck_assert_int_gt(length, 0);
	ck_assert(memcmp(received, data + offset, length) == 0);
	return offset + length;
}

static void host_read_all_sent(const struct stream *stream)
{
	for (size_t offset = 0; offset < stream->sent;)
		offset = host_read_some(stream->fd, offset, sizeof(data));
}

static void guest_expect_shutdown(struct stream *stream, uint32_t flags)
{
	ck_assert_uint_eq(guest_expect(stream, OP(SHUTDOWN)).header.flags, flags);
}

TEST(test_vsock_host_ports_count_up_from_2_to_the_30)
{
	guest_start(8);
	ck_assert_uint_eq(connect_to_guest(PORT).host_port, FIRST_HOST_PORT);
	ck_assert_uint_eq(connect_to_guest(PORT).host_port, FIRST_HOST_PORT + 1);
}
END_TEST

TEST(test_vsock_host_port_that_the_guest_has_dialled_is_skipped)
{
	guest_start(8);
	connect_to_host(host_listen(FIRST_HOST_PORT), FIRST_HOST_PORT, PORT);
	ck_assert_uint_eq(connect_to_guest(PORT).host_port, FIRST_HOST_PORT + 1);
}
END_TEST

static const char *const good_greetings[] = { "CONNECT 52\n", "connect 52\n", "Connect  52 \r\n",
					      "CONNECT 00000000000000000000052\n" };

TEST_EACH(test_vsock_greeting_may_come_byte_by_byte, ARRAY_SIZE(good_greetings))
{
	guest_start(8);

	int fd = host_dial("");

	for (const char *byte = good_greetings[_i]; *byte; byte++) {
		guest_expect_nothing();
		host_write(fd, (char[]){ *byte, '\0' });
	}
	guest_expect_request(fd, PORT);
}
END_TEST

static const char *const bad_greetings[] = {
	"\n",
	"CONNECT\n",
	"CONNECT x\n",
	"CONNECT -1\n",
	"CONNECT52\n",
	"CONNECT 5 2\n",
	"CONNECT 4294967296\n",
	"CONNECT 000000000000000000000052\n",
	"GET / HTTP\n",
};

TEST_EACH(test_vsock_bad_greeting_is_closed_without_a_word, ARRAY_SIZE(bad_greetings))
{
	guest_start(8);
	host_expect_end(host_dial(bad_greetings[_i]));
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_bytes_after_the_greeting_are_payload)
{
	guest_start(8);

	struct stream stream = guest_expect_request(host_dial("CONNECT 52\nearly\n"), PORT);

	shutdown(stream.fd, SHUT_WR);
	guest_expect_nothing();
	guest_send(&stream, OP(RESPONSE), 0);
	guest_expect_text(&stream, "early\n");
	guest_expect_shutdown(&stream, SHUTS_SEND);
	host_expect_text(stream.fd, "OK 1073741824\n");
}
END_TEST

TEST(test_vsock_clients_wait_until_the_driver_is_up)
{
	driver = driver_attach(open_vsock(SOCKET_PATH));

	int fd = host_dial("CONNECT 52\n");

	host_expect_nothing(fd);
	guest_start(0);
	host_expect_nothing(fd);
	guest_add_rx_buffers(1);
	guest_expect_request(fd, PORT);
}
END_TEST

TEST(test_vsock_refusal_by_the_guest_closes_the_client)
{
	guest_start(8);

	struct stream stream = guest_expect_request(host_dial("CONNECT 52\n"), PORT);

	guest_send(&stream, OP(RST), 0);
	host_expect_end(stream.fd);
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_unanswered_request_times_out)
{
	guest_start(8);

	struct stream stream = guest_expect_request(host_dial("CONNECT 52\n"), PORT);

	host_expect_end(stream.fd);
	guest_expect(&stream, OP(RST));
}
END_TEST

TEST(test_vsock_client_leaving_mid_connect_drops_only_that_client)
{
	struct stream other = start_connected();
	struct stream leaver = guest_expect_request(host_dial("CONNECT 52\n"), PORT);

	close(host_dial("CONN"));
	close(leaver.fd);
	guest_send(&leaver, OP(RESPONSE), 0);
	guest_expect(&leaver, OP(RST));
	host_write(other.fd, "still here");
	guest_expect_text(&other, "still here");
}
END_TEST

TEST(test_vsock_guest_reaches_the_socket_named_for_the_port)
{
	guest_start(8);

	struct stream stream = connect_to_host(host_listen(UINT32_MAX), UINT32_MAX, 7);

	guest_write(&stream, "ping", 4);
	host_expect_text(stream.fd, "ping");
	host_write(stream.fd, "pong");
	guest_expect_text(&stream, "pong");
}
END_TEST

TEST(test_vsock_port_without_a_listener_is_refused)
{
	struct stream stream = { .host_port = PORT, .guest_port = 7 };

	guest_start(8);
	guest_send(&stream, OP(REQUEST), 0);
	guest_expect(&stream, OP(RST));
	close(host_listen(PORT));
	guest_send(&stream, OP(REQUEST), 0);
	guest_expect(&stream, OP(RST));
}
END_TEST

TEST(test_vsock_guest_waits_a_while_for_room_in_a_listeners_backlog)
{
	struct stream patient = { .host_port = PORT, .guest_port = 7 };
	struct stream unlucky = { .host_port = PORT, .guest_port = 8 };
	int listener = host_listen(PORT);

	guest_start(8);
	ck_assert(listen(listener, 0) == 0 && unix_connect(SOCKET_PATH "_52", 0) >= 0);
	guest_send(&patient, OP(REQUEST), 0);
	guest_expect_nothing();
	ck_assert_int_ge(accept(listener, NULL, NULL), 0);
	guest_expect(&patient, OP(RESPONSE));

	guest_send(&unlucky, OP(REQUEST), 0);
	guest_expect(&unlucky, OP(RST));
}
END_TEST

static const uint32_t guest_windows[] = { 1000, 4096, GUEST_WINDOW, 2 * MIB };

TEST_EACH(test_vsock_host_data_arrives_whole_and_within_credit, ARRAY_SIZE(guest_windows))
{
	struct stream stream = start_connected();
	size_t written = 0, received = 0;
	struct packet packet;

	stream.window = guest_windows[_i];
	while (received < MIB) {
		guest_send(&stream, OP(CREDIT_UPDATE), 0);

		ssize_t length = write(stream.fd, data + written, MIB - written);

		written += MAX(length, 0);
		while (guest_poll(&stream, &packet)) {
			ck_assert(memcmp(packet.payload, data + received, packet.header.len) == 0);
			received += packet.header.len;
		}
		ck_assert_uint_gt(received, stream.consumed);
		ck_assert_uint_le(received - stream.consumed, stream.window);
		stream.consumed = received;
	}
}
END_TEST

TEST(test_vsock_credit_is_asked_for_once_and_given_on_request)
{
	struct stream stream = start_connected();

	stream.window = 2;
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	host_write(stream.fd, "abc");
	guest_expect_text(&stream, "ab");
	guest_expect(&stream, OP(CREDIT_REQUEST));
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	guest_expect_nothing();

	guest_write(&stream, "x", 1);
	guest_send(&stream, OP(CREDIT_REQUEST), 0);
	guest_expect(&stream, OP(CREDIT_UPDATE));
	ck_assert_uint_eq(stream.device_forwarded, 1);
	ck_assert_uint_eq(stream.device_window, 256 * KIB);
}
END_TEST

TEST(test_vsock_16_connections_at_a_time_get_a_wide_window)
{
	struct stream streams[18];

	guest_start(1);
	ARRAY_FOR_EACH(stream, streams) {
		*stream = connect_to_guest(PORT);
		ck_assert_uint_eq(stream->device_window,
				  stream < streams + 16 ? 256 * KIB : 64 * KIB);
	}
	guest_send(&streams[3], OP(RST), 0);
	guest_send(&streams[17], OP(RST), 0);
	ck_assert_uint_eq(connect_to_guest(PORT).device_window, 256 * KIB);
	ck_assert_uint_eq(connect_to_guest(PORT).device_window, 64 * KIB);
}
END_TEST

TEST(test_vsock_packet_and_its_answer_share_one_interrupt)
{
	struct stream stream = start_connected();
	eventfd_t interrupts;

	ARRAY_FOR_EACH(queue, driver->queues)
		if (queue->ring.num)
			vring_used_event(&queue->ring) = queue->next_used;
	eventfd_read(driver->irq_fd, &interrupts);
	guest_send(&stream, OP(CREDIT_REQUEST), 0);
	guest_expect(&stream, OP(CREDIT_UPDATE));
	ck_assert(eventfd_read(driver->irq_fd, &interrupts) == 0 && interrupts == 1);
}
END_TEST

TEST_EACH(test_vsock_slow_reader_gets_every_byte, 2)
{
	struct stream stream = start_with_window(_i);

	for (size_t offset = 0; offset < sizeof(data);) {
		guest_write_until_stalled(&stream);
		offset = host_read_some(stream.fd, offset, 30011);
	}
	host_expect_nothing(stream.fd);
}
END_TEST

TEST(test_vsock_slow_reader_stalls_only_its_own_connection)
{
	struct stream slow = start_connected();
	struct stream other = connect_to_guest(PORT);

	guest_write_until_stalled(&slow);
	ck_assert_uint_lt(slow.sent, sizeof(data));
	guest_write(&other, "ping", 4);
	host_expect_text(other.fd, "ping");
	host_write(slow.fd, "pong");
	guest_expect_text(&slow, "pong");
}
END_TEST

TEST(test_vsock_busy_connections_take_turns)
{
	guest_start(1);
	unit_fill(data, sizeof(data), 1);

	struct stream streams[] = { connect_to_guest(1), connect_to_guest(2), connect_to_guest(3) };
	unsigned int packets[ARRAY_SIZE(streams)] = { 0 };

	ARRAY_FOR_EACH(stream, streams)
		ck_assert_int_eq(write(stream->fd, data, 100000), 100000);
	for (int i = 0; i < 30; i++)
		packets[guest_expect(NULL, OP(RW)).header.dst_port - 1]++;
	ARRAY_FOR_EACH(count, packets)
		ck_assert_uint_ge(*count, 9);
}
END_TEST

TEST_EACH(test_vsock_one_interrupt_brings_a_quarter_of_a_wide_window, 2)
{
	struct stream stream = start_connected();
	struct vring_used_elem used;
	size_t received = 0;

	stream.window = GUEST_WINDOW << _i;
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	ck_assert_int_eq(write(stream.fd, data, 150000), 150000);
	loop_run_once(&driver->loop, 0);
	while (driver_take_used(driver, RX, &used))
		received += used.len - sizeof(struct virtio_vsock_hdr);
	ck_assert_uint_eq(received, stream.window / 4);
}
END_TEST

TEST_EACH(test_vsock_guest_beyond_its_credit_is_reset, 2)
{
	struct stream stream = start_with_window(_i);

	guest_write_until_stalled(&stream);
	guest_write(&stream, data, stream.device_window);
	guest_expect(&stream, OP(RST));
	stream.sent -= stream.device_window;
	host_read_all_sent(&stream);
	host_expect_end(stream.fd);
}
END_TEST

TEST(test_vsock_host_half_close_leaves_the_other_direction_open)
{
	struct stream stream = start_connected();

	host_write(stream.fd, "question");
	shutdown(stream.fd, SHUT_WR);
	guest_expect_text(&stream, "question");
	guest_expect_shutdown(&stream, SHUTS_SEND);
	guest_write(&stream, "answer", 6);
	host_expect_text(stream.fd, "answer");
	guest_expect_nothing();

	close(stream.fd);
	guest_expect_shutdown(&stream, SHUTS_SEND | SHUTS_RECEIVE);
	guest_send(&stream, OP(RST), 0);
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_guest_half_close_follows_its_data_and_leaves_the_other_direction_open)
{
	struct stream stream = start_connected();
	struct packet packet;

	guest_write_until_stalled(&stream);
	guest_send(&stream, OP(SHUTDOWN), SHUTS_SEND);
	host_read_all_sent(&stream);
	host_expect_end(stream.fd);
	while (guest_poll(&stream, &packet))
		ck_assert_uint_eq(packet.header.op, OP(CREDIT_UPDATE));

	host_write(stream.fd, "answer");
	shutdown(stream.fd, SHUT_WR);
	guest_expect_text(&stream, "answer");
	guest_expect_shutdown(&stream, SHUTS_SEND | SHUTS_RECEIVE);
}
END_TEST

TEST(test_vsock_guest_that_stops_receiving_breaks_the_hosts_writes)
{
	struct stream stream = start_connected();

	guest_send(&stream, OP(SHUTDOWN), SHUTS_RECEIVE);
	ck_assert(send(stream.fd, "x", 1, MSG_NOSIGNAL) < 0 && errno == EPIPE);
	guest_write(&stream, "bye", 3);
	host_expect_text(stream.fd, "bye");
	close(stream.fd);
	guest_expect_shutdown(&stream, SHUTS_SEND | SHUTS_RECEIVE);
}
END_TEST

TEST_EACH(test_vsock_data_outlives_the_guests_end_of_the_connection, 2)
{
	struct stream stream = start_connected();

	guest_write_until_stalled(&stream);
	if (_i == 0) {
		guest_send(&stream, OP(SHUTDOWN), SHUTS_SEND | SHUTS_RECEIVE);
		guest_expect(&stream, OP(RST));
	} else {
		guest_send(&stream, OP(RST), 0);
	}
	ck_assert(send(stream.fd, "x", 1, MSG_NOSIGNAL) < 0 && errno == EPIPE);
	host_read_all_sent(&stream);
	host_expect_end(stream.fd);
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_data_outlives_the_hosts_end_of_the_connection)
{
	struct stream stream = start_connected();

	stream.window = 4;
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	host_write(stream.fd, "lastword");
	close(stream.fd);
	guest_expect_text(&stream, "last");
	guest_expect(&stream, OP(CREDIT_REQUEST));
	guest_write(&stream, "too late", 8);
	guest_expect_shutdown(&stream, SHUTS_RECEIVE);

	stream.window = GUEST_WINDOW;
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	guest_expect_text(&stream, "word");
	guest_expect(&stream, OP(RST));
}
END_TEST

TEST(test_vsock_host_closing_under_a_writing_guest_resets_it)
{
	struct stream stream = start_connected();

	guest_write_until_stalled(&stream);
	close(stream.fd);
	guest_expect(&stream, OP(RST));
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_unconfirmed_close_times_out)
{
	struct stream stream = start_connected();

	close(stream.fd);
	guest_expect_shutdown(&stream, SHUTS_SEND | SHUTS_RECEIVE);
	guest_expect(&stream, OP(RST));
}
END_TEST
