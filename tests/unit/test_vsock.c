/* The vsock device as a whole: its socket, its limits, a hostile guest, and being restored. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/text.h"
#include "base/unix_socket.h"
#include "devices/vsock.h"
#include "devices/vsock_mux.h"
#include "tests/unit/vsock_driver.h"

#define PORT 52
#define EVENT_BUFFERS 8

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	ck_assert(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	limit.rlim_cur = count;
	ck_assert(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 2 * VSOCK_CONNECTIONS_MAX; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

TEST(test_vsock_shows_the_guest_its_cid)
{
	uint64_t cid;

	guest_start(0);
	driver_read_config(driver, 0, &cid, sizeof(cid));
	ck_assert_uint_eq(cid, GUEST_CID);
}
END_TEST

TEST(test_vsock_path_in_use_is_refused_unless_it_is_the_replaced_devices)
{
	struct vsock_config config = { .guest_cid = GUEST_CID, .uds_path = SOCKET_PATH };
	struct virtio_dev *old = open_vsock(SOCKET_PATH);

	assert_refused(vsock_open(&config, NULL, &err) ? 0 : -1, "v.sock: Address already in use");
	driver = driver_attach(vsock_open(&config, old, &err));
	old->ops->destroy(old);
	guest_start(8);
	connect_to_guest(PORT);
}
END_TEST

TEST(test_vsock_holds_1023_connections_and_refuses_more)
{
	static struct stream streams[1023];
	struct stream extra = { .host_port = PORT, .guest_port = 1 };
	int listener = host_listen(PORT);
	char text[16];

	limit_descriptors(2200);
	guest_start(VIRTQ_SIZE_MAX);
	for (uint32_t i = 0; i < ARRAY_SIZE(streams); i++)
		streams[i] =
			i % 2 ? connect_to_guest(PORT) : connect_to_host(listener, PORT, 9 + i);
	host_expect_end(host_dial("CONNECT 52\n"));
	guest_send(&extra, OP(REQUEST), 0);
	guest_expect(&extra, OP(RST));

	ARRAY_FOR_EACH(stream, streams) {
		text_format(text, sizeof(text), "%d", stream->fd);
		guest_write(stream, text, strlen(text));
		host_expect_text(stream->fd, text);
		host_write(stream->fd, text);
		guest_expect_text(stream, text);
	}
	guest_send(&streams[500], OP(RST), 0);
	connect_to_guest(PORT);
}
END_TEST

TEST(test_vsock_out_of_descriptors_idles_and_recovers)
{
	struct stream refused = { .host_port = PORT, .guest_port = 7 };

	guest_start(8);
	host_listen(PORT);

	struct stream established = connect_to_guest(PORT);
	int waiting = host_dial("CONNECT 52\n");

	limit_descriptors(lowest_free_descriptor());
	host_expect_nothing(waiting);
	guest_send(&refused, OP(REQUEST), 0);
	guest_expect(&refused, OP(RST));
	guest_write(&established, "alive", 5);
	host_expect_text(established.fd, "alive");

	guest_send(&established, OP(RST), 0);
	guest_expect_request(waiting, PORT);
	limit_descriptors(1024); /* the leak checker needs some */
}
END_TEST

TEST(test_vsock_reset_closes_every_connection_and_the_device_works_again)
{
	guest_start(8);

	struct stream stream = connect_to_guest(PORT);
	int greeting = host_dial("CONN");

	driver_settle(driver);
	guest_start(8);
	host_expect_end(stream.fd);
	host_expect_end(greeting);
	guest_expect_nothing();
	connect_to_guest(PORT);
}
END_TEST

TEST(test_vsock_accepts_any_framing_of_a_receive_buffer)
{
	guest_start(2);

	struct stream stream = connect_to_guest(PORT);
	struct packet *buffer = driver_alloc(driver, sizeof(*buffer));
	uint8_t *bytes = (uint8_t *)buffer;
	struct driver_buffer pieces[] = {
		{ bytes, 10, true },
		{ bytes + 10, 0, true },
		{ bytes + 10, 36, true },
		{ bytes + 46, 3, true },
	};
	static const char text[2 * RX_PAYLOAD_SIZE + 9] = {
		[2 * RX_PAYLOAD_SIZE] = 'h', 'e', 'l', 'l', 'o'
	};

	driver_add(driver, RX, pieces, ARRAY_SIZE(pieces));
	ck_assert_int_eq(write(stream.fd, text, sizeof(text)), sizeof(text));
	driver_kick(driver, RX);
	ck_assert_uint_eq(buffer->header.len, 5);
	ck_assert_str_eq((char *)buffer->payload, "hello");
}
END_TEST

/* A hostile guest. */

TEST(test_vsock_packet_for_no_connection_gets_rst_unless_it_is_one)
{
	struct stream stream = { .host_port = PORT, .guest_port = 7 };

	guest_start(8);
	for (uint16_t op = 0; op < 10; op++) {
		guest_send(&stream, op, 0);
		if (op != OP(RST))
			guest_expect(&stream, OP(RST));
		guest_expect_nothing();
	}
}
END_TEST

TEST(test_vsock_other_cids_are_dropped_and_other_types_refused)
{
	struct stream stream = { .host_port = PORT, .guest_port = 7 };
	struct virtio_vsock_hdr request = guest_header(&stream, OP(REQUEST));
	struct virtio_vsock_hdr headers[] = { request, request, request, request };
	int listener = host_listen(PORT);

	headers[0].src_cid++;
	headers[1].dst_cid++;
	headers[2].dst_cid += BIT(32);
	headers[3].type = VIRTIO_VSOCK_TYPE_SEQPACKET;
	guest_start(8);
	ARRAY_FOR_EACH(header, headers) {
		guest_expect_nothing();
		ck_assert(guest_submit(*header, NULL));
	}
	guest_expect(&stream, OP(RST));
	ck_assert(accept(listener, NULL, NULL) < 0 && errno == EAGAIN);
}
END_TEST

static const uint16_t ops_out_of_place[] = { OP(INVALID), OP(REQUEST), OP(RESPONSE), 99 };

TEST_EACH(test_vsock_op_out_of_place_resets_its_connection, ARRAY_SIZE(ops_out_of_place))
{
	guest_start(8);

	struct stream stream = connect_to_guest(PORT);

	guest_send(&stream, ops_out_of_place[_i], 0);
	guest_expect(&stream, OP(RST));
	host_expect_end(stream.fd);
	ck_assert(!driver_needs_reset(driver));
}
END_TEST

TEST(test_vsock_claim_to_have_read_what_was_never_sent_gives_no_credit)
{
	guest_start(8);

	struct stream stream = connect_to_guest(PORT);

	stream.consumed = 1;
	guest_send(&stream, OP(CREDIT_UPDATE), 0);
	host_write(stream.fd, "x");
	guest_expect(&stream, OP(CREDIT_REQUEST));
	guest_expect_nothing();
}
END_TEST

TEST_EACH(test_vsock_malformed_buffers_need_a_reset_and_the_device_idles, 3)
{
	guest_start(_i == 2 ? 0 : 8);

	struct virtio_vsock_hdr header = guest_header(&(struct stream){ 0 }, OP(RW));
	struct driver_buffer small = { driver_alloc(driver, 44), _i == 2 ? 44 : 43, _i == 2 };

	header.len = _i == 0 ? UINT32_MAX : 0;
	if (_i > 0)
		driver_add(driver, _i == 2 ? RX : TX, &small, 1);
	guest_submit(header, NULL);
	ck_assert(driver_needs_reset(driver));
	host_dial("CONNECT 52\n");
	guest_expect_nothing();
}
END_TEST

TEST(test_vsock_guest_that_collects_no_answers_is_held_up_and_loses_none)
{
	struct stream stream = { .host_port = PORT };
	struct packet packet;
	unsigned int answers = 0;

	guest_start(0);
	while (guest_submit(guest_header(&stream, OP(RW)), NULL))
		ck_assert_uint_le(++stream.guest_port, VSOCK_REFUSALS_MAX);
	guest_add_rx_buffers(4);
	while (guest_poll(NULL, &packet))
		answers++;
	ck_assert_uint_eq(answers, stream.guest_port + 1);
}
END_TEST

static void do_something_random(uint64_t *seed, int listener, int *fd)
{
	static uint8_t bytes[64 * KIB];
	uint64_t choice = unit_random(seed);
	struct stream stream = { .host_port = PORT,
				 .guest_port = unit_random(seed) % 4,
				 .window = unit_random(seed) >> (choice % 32 + 32),
				 .consumed = choice % 5 ? 0 : unit_random(seed) };
	struct packet packet;

	switch (unit_random(seed) % 10) {
	case 0:
		close_fd(fd);
		*fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
		break;
	case 1:
		if (choice % 8 == 0)
			shutdown(*fd, (int)(choice / 8 % 2));
		else if (choice % 2)
			send(*fd, bytes, choice % sizeof(bytes), MSG_NOSIGNAL);
		else
			recv(*fd, bytes, sizeof(bytes), 0);
		break;
	case 2:
		while (guest_poll(NULL, &packet))
			;
		break;
	case 3:
		guest_send(&stream, choice % 2 ? OP(REQUEST) : choice / 2 % 9, choice >> 32);
		break;
	default:
		guest_write(&stream, bytes, choice % sizeof(bytes));
	}
}

TEST_EACH(test_vsock_random_traffic_leaks_nothing, 4)
{
	int fds[4] = { -1, -1, -1, -1 };
	uint64_t seed = _i;
	struct packet packet;

	guest_start(16);

	int descriptors = count_descriptors();
	int listener = host_listen(PORT);

	for (int step = 0; step < 10000; step++)
		do_something_random(&seed, listener, &fds[step % ARRAY_SIZE(fds)]);
	close(listener);
	ARRAY_FOR_EACH(fd, fds)
		close_fd(fd);
	for (uint32_t port = 0; port < 4; port++)
		guest_send(&(struct stream){ .host_port = PORT, .guest_port = port }, OP(RST), 0);
	while (guest_poll(NULL, &packet))
		;
	ck_assert_int_eq(count_descriptors(), descriptors);
	connect_to_guest(PORT);
}
END_TEST

/* Saving and restoring. */

static void add_event_buffer(void)
{
	struct driver_buffer buffer = { driver_alloc(driver, 4), 4, true };

	memset(buffer.data, 0xff, buffer.length);
	driver_add(driver, EVENT, &buffer, 1);
}

static void start_with_events(void)
{
	guest_start(8);
	for (int i = 0; i < EVENT_BUFFERS; i++)
		add_event_buffer();
	driver_kick(driver, EVENT);
}

static unsigned int take_reset_events(void)
{
	struct vring_used_elem used;
	unsigned int count = 0;

	for (; driver_take_used(driver, EVENT, &used); count++) {
		uint64_t address = driver->queues[EVENT].ring.desc[used.id].addr;

		ck_assert_uint_eq(used.len, sizeof(struct virtio_vsock_event));
		ck_assert_uint_eq(*(uint32_t *)(driver->mem.host + address),
				  VIRTIO_VSOCK_EVENT_TRANSPORT_RESET);
	}
	return count;
}

/* Linux notifies the queue only if the device has asked it to. */
static void acknowledge_reset(void)
{
	struct vring *ring = &driver->queues[EVENT].ring;

	ck_assert_uint_eq(take_reset_events(), 1);
	ck_assert_uint_eq(vring_avail_event(ring), ring->avail->idx);
	add_event_buffer();
}

static void restore(void)
{
	unlink(SOCKET_PATH);
	driver_migrate(driver, open_vsock(SOCKET_PATH));
}

TEST(test_vsock_saving_leaves_the_originals_connections_alone)
{
	AUTO_BUF struct buf state = { 0 };

	start_with_events();

	struct stream stream = connect_to_guest(PORT);

	host_write(stream.fd, "across");
	virtio_mmio_save(&driver->mmio, &state);
	virtio_mmio_resume(&driver->mmio);
	guest_expect_text(&stream, "across");
	guest_expect_nothing();
	ck_assert_uint_eq(take_reset_events(), 0);
}
END_TEST

TEST(test_vsock_restored_guest_gets_nothing_until_it_acknowledges_in_every_generation)
{
	start_with_events();

	struct stream old = connect_to_guest(PORT);

	for (int generation = 0; generation < 3 * EVENT_BUFFERS; generation++) {
		restore();

		int fd = host_dial("CONNECT 52\n");

		driver_kick(driver, EVENT);
		guest_expect_nothing();
		acknowledge_reset();
		driver_kick(driver, EVENT);
		guest_expect(&old, OP(RST));

		struct stream fresh = guest_expect_request(fd, PORT);

		ck_assert_uint_eq(fresh.host_port, old.host_port + 1);
		guest_send(&fresh, OP(RESPONSE), 0);
		old = fresh;
	}
}
END_TEST

TEST_EACH(test_vsock_restored_again_before_the_acknowledgement_is_seen, 2)
{
	bool was_acknowledged = _i;

	start_with_events();

	struct stream old = connect_to_guest(PORT);

	restore();
	if (was_acknowledged)
		acknowledge_reset();
	restore();
	if (!was_acknowledged) {
		guest_expect_nothing();
		acknowledge_reset();
		driver_kick(driver, EVENT);
	}
	guest_expect(&old, OP(RST));
	ck_assert_uint_eq(take_reset_events(), 0);
	connect_to_guest(PORT);
}
END_TEST

/* The wait would never end, and until it does the guest is sent nothing. */
TEST_EACH(test_vsock_cannot_be_loaded_waiting_for_more_buffers_than_its_queue_holds, 2)
{
	AUTO_BUF struct buf state = { 0 };
	struct virtq *events;

	start_with_events();
	restore();
	events = &driver->mmio.dev->queues[EVENT];
	if (_i)
		events->size = EVENT_BUFFERS / 2;
	else
		virtq_reset(events);
	virtio_mmio_save(&driver->mmio, &state);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);

	struct state_reader saved = { state.data, state.length };

	assert_refused(virtio_mmio_load(&driver->mmio, saved, &err), "more event buffers");
}
END_TEST

TEST(test_vsock_packet_left_in_a_snapshot_is_taken_and_gets_rst)
{
	struct stream stream = { .host_port = PORT, .guest_port = 7 };

	start_with_events();

	struct virtio_vsock_hdr *header = driver_alloc(driver, sizeof(*header));

	*header = guest_header(&stream, OP(RW));
	driver_add(driver, TX, &(struct driver_buffer){ header, sizeof(*header) }, 1);
	restore();
	driver_wait_used(driver, TX);
	acknowledge_reset();
	driver_kick(driver, EVENT);
	guest_expect(&stream, OP(RST));
}
END_TEST

TEST(test_vsock_restored_driver_that_takes_no_events_is_not_held)
{
	guest_start(8);

	struct stream old = connect_to_guest(PORT);

	restore();
	guest_expect(&old, OP(RST));
	connect_to_guest(PORT);
}
END_TEST

TEST(test_vsock_restored_before_the_driver_is_up_posts_no_event)
{
	driver = driver_attach(open_vsock(SOCKET_PATH));
	restore();
	start_with_events();
	ck_assert_uint_eq(take_reset_events(), 0);
	connect_to_guest(PORT);
}
END_TEST
