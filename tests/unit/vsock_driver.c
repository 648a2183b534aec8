#include "tests/unit/vsock_driver.h"

#include <sys/socket.h>

#include "base/text.h"
#include "base/unix_socket.h"
#include "devices/vsock.h"

#define HOST_CID 2
#define TX_PAYLOAD_MAX (256 * KIB)
#define WAIT_MS 30000

struct driver *driver;

static uint8_t *tx_payload;

struct virtio_dev *open_vsock(const char *path)
{
	struct vsock_config config = { .guest_cid = GUEST_CID };

	text_copy(config.uds_path, sizeof(config.uds_path), path);

	struct virtio_dev *dev = vsock_open(&config, NULL, &err);

	ck_assert_msg(dev, "%s", err.message);
	return dev;
}

static void add_rx_buffer(struct packet *buffer)
{
	driver_add(driver, RX, &(struct driver_buffer){ buffer, sizeof(*buffer), true }, 1);
}

void guest_add_rx_buffers(unsigned int count)
{
	while (count--)
		add_rx_buffer(driver_alloc(driver, sizeof(struct packet)));
	driver_kick(driver, RX);
}

void guest_start(unsigned int rx_buffers)
{
	if (!driver)
		driver = driver_attach(open_vsock(SOCKET_PATH));
	tx_payload = driver_alloc(driver, TX_PAYLOAD_MAX);
	driver_start(driver, 0);
	guest_add_rx_buffers(rx_buffers);
}

struct virtio_vsock_hdr guest_header(const struct stream *stream, uint16_t op)
{
	return (struct virtio_vsock_hdr){
		.src_cid = GUEST_CID,
		.dst_cid = HOST_CID,
		.src_port = stream->guest_port,
		.dst_port = stream->host_port,
		.type = VIRTIO_VSOCK_TYPE_STREAM,
		.op = op,
		.buf_alloc = stream->window,
		.fwd_cnt = stream->consumed,
	};
}

bool guest_submit(struct virtio_vsock_hdr header, const void *payload)
{
	struct driver_buffer chain[] = {
		{ driver_alloc(driver, sizeof(header)), sizeof(header) },
		{ tx_payload, payload ? header.len : 0 },
	};
	struct vring_used_elem used;

	memcpy(chain[0].data, &header, sizeof(header));
	if (payload)
		memcpy(tx_payload, payload, header.len);
	driver_add(driver, TX, chain, ARRAY_SIZE(chain));
	driver_kick(driver, TX);
	return driver_take_used(driver, TX, &used);
}

void guest_send(struct stream *stream, uint16_t op, uint32_t flags)
{
	struct virtio_vsock_hdr header = guest_header(stream, op);

	header.flags = flags;
	ck_assert(guest_submit(header, NULL));
}

void guest_write(struct stream *stream, const void *data, size_t length)
{
	struct virtio_vsock_hdr header = guest_header(stream, OP(RW));

	header.len = length;
	stream->sent += length;
	ck_assert(guest_submit(header, data));
}

uint32_t guest_credit(const struct stream *stream)
{
	return stream->device_window - (stream->sent - stream->device_forwarded);
}

static void take_packet(struct vring_used_elem used, struct stream *stream, struct packet *packet)
{
	struct packet *buffer =
		(void *)(driver->mem.host + driver->queues[RX].ring.desc[used.id].addr);

	*packet = *buffer;
	ck_assert_uint_eq(used.len, sizeof(packet->header) + packet->header.len);
	ck_assert(packet->header.src_cid == HOST_CID && packet->header.dst_cid == GUEST_CID);
	if (stream) {
		ck_assert_uint_eq(packet->header.src_port, stream->host_port);
		ck_assert_uint_eq(packet->header.dst_port, stream->guest_port);
		stream->device_window = packet->header.buf_alloc;
		stream->device_forwarded = packet->header.fwd_cnt;
	}
	add_rx_buffer(buffer);
	driver_kick(driver, RX);
}

bool guest_poll(struct stream *stream, struct packet *packet)
{
	struct vring_used_elem used;

	driver_settle(driver);
	if (!driver_take_used(driver, RX, &used))
		return false;
	take_packet(used, stream, packet);
	return true;
}

struct packet guest_expect(struct stream *stream, uint16_t op)
{
	struct packet packet;

	take_packet(driver_wait_used(driver, RX), stream, &packet);
	ck_assert_uint_eq(packet.header.op, op);
	return packet;
}

void guest_expect_text(struct stream *stream, const char *text)
{
	struct packet packet = guest_expect(stream, OP(RW));

	ck_assert_uint_eq(packet.header.len, strlen(text));
	ck_assert_mem_eq(packet.payload, text, strlen(text));
}

void guest_expect_nothing(void)
{
	struct packet packet;

	if (guest_poll(NULL, &packet))
		ck_abort_msg("the guest got a packet with op %u", packet.header.op);
}

int host_dial(const char *text)
{
	int fd = unix_connect(SOCKET_PATH, SOCK_NONBLOCK);

	ck_assert_int_ge(fd, 0);
	host_write(fd, text);
	return fd;
}

int host_listen(uint32_t port)
{
	char path[32];

	text_format(path, sizeof(path), SOCKET_PATH "_%u", port);

	int fd = unix_listen(path);

	ck_assert_int_ge(fd, 0);
	return fd;
}

void host_write(int fd, const char *text)
{
	ck_assert_int_eq(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

void host_expect_text(int fd, const char *text)
{
	char received[256] = "";

	driver_settle(driver);
	ck_assert_int_ge(read(fd, received, sizeof(received) - 1), 0);
	ck_assert_str_eq(received, text);
}

void host_expect_nothing(int fd)
{
	char byte;

	driver_settle(driver);
	ck_assert(read(fd, &byte, 1) < 0 && errno == EAGAIN);
}

void host_expect_end(int fd)
{
	char byte;
	ssize_t length;

	while ((length = read(fd, &byte, 1)) < 0 && errno == EAGAIN)
		ck_assert_msg(loop_run_once(&driver->loop, WAIT_MS), "the socket stays open");
	/* A socket that is closed with input unread gives its peer ECONNRESET. */
	ck_assert(length == 0 || (length < 0 && errno == ECONNRESET));
}

struct stream guest_expect_request(int fd, uint32_t guest_port)
{
	struct virtio_vsock_hdr request = guest_expect(NULL, OP(REQUEST)).header;

	ck_assert_uint_eq(request.dst_port, guest_port);
	return (struct stream){
		.fd = fd,
		.host_port = request.src_port,
		.guest_port = guest_port,
		.window = GUEST_WINDOW,
		.device_window = request.buf_alloc,
	};
}

struct stream connect_to_guest(uint32_t guest_port)
{
	char line[32];

	text_format(line, sizeof(line), "CONNECT %u\n", guest_port);

	struct stream stream = guest_expect_request(host_dial(line), guest_port);

	guest_send(&stream, OP(RESPONSE), 0);
	text_format(line, sizeof(line), "OK %u\n", stream.host_port);
	host_expect_text(stream.fd, line);
	return stream;
}

struct stream connect_to_host(int listener, uint32_t host_port, uint32_t guest_port)
{
	struct stream stream = { .host_port = host_port,
				 .guest_port = guest_port,
				 .window = GUEST_WINDOW };

	guest_send(&stream, OP(REQUEST), 0);
	guest_expect(&stream, OP(RESPONSE));
	stream.fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	ck_assert_int_ge(stream.fd, 0);
	return stream;
}
