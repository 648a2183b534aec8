/*
 * Sends or receives a stream on a connection to the host's port 1. An operation is what a program's
 * write() or read() of 64 KiB would be, so it starts when the one before it ends.
 */
#include <linux/virtio_vsock.h>

#include "tests/bare/load/load.h"

#define HOST_CID 2
#define PORT 1
#define OPERATION_SIZE (64 * KIB)
/* These are Linux's. */
#define PAYLOAD_MAX (64 * KIB)
#define WINDOW_SIZE (256 * KIB)
#define RX_PAYLOAD_SIZE (4 * KIB)

#define TX_PACKETS 32

struct packet {
	struct virtio_vsock_hdr header;
	uint8_t *payload; /* of one that is sent */
};

struct rx_packet {
	struct virtio_vsock_hdr header;
	uint8_t payload[RX_PAYLOAD_SIZE];
} PACKED;

static struct stream {
	struct ring *rx, *tx;
	uint32_t cid;
	bool is_open;
	uint64_t sent, received, received_told;
	uint32_t host_window, host_forwarded;
	struct packet packets[TX_PACKETS], *idle_packets[TX_PACKETS];
	unsigned int idle_packet_count;
	struct rx_packet buffers[RING_SIZE], *idle_buffers[RING_SIZE];
	unsigned int idle_buffer_count;
} * stream;

static void send_packet(uint16_t op, uint32_t length)
{
	struct packet *packet;
	uint32_t written;

	do {
		while ((packet = ring_take(stream->tx, &written)))
			stream->idle_packets[stream->idle_packet_count++] = packet;
		ring_arm(stream->tx);
	} while (!stream->idle_packet_count);

	packet = stream->idle_packets[--stream->idle_packet_count];
	packet->header = (struct virtio_vsock_hdr){
		.src_cid = stream->cid,
		.dst_cid = HOST_CID,
		.src_port = PORT,
		.dst_port = PORT,
		.len = length,
		.type = VIRTIO_VSOCK_TYPE_STREAM,
		.op = op,
		.buf_alloc = WINDOW_SIZE,
		.fwd_cnt = (uint32_t)stream->received,
	};
	stamp(packet->payload, stream->sent, length);
	stream->sent += length;
	stream->received_told = stream->received;

	const struct buffer buffers[] = { BUFFER_OUT(packet->header),
					  { (uintptr_t)packet->payload, length } };

	ring_add(stream->tx, buffers, length ? 2 : 1, packet);
	ring_kick(stream->tx);
}

static void refill(void)
{
	while (stream->idle_buffer_count) {
		struct rx_packet *packet = stream->idle_buffers[--stream->idle_buffer_count];

		ring_add(stream->rx, &BUFFER_IN(*packet), 1, packet);
	}
	ring_kick(stream->rx);
}

static void handle_packet(const struct rx_packet *packet)
{
	stream->host_window = packet->header.buf_alloc;
	stream->host_forwarded = packet->header.fwd_cnt;

	switch (packet->header.op) {
	case VIRTIO_VSOCK_OP_RESPONSE:
		stream->is_open = true;
		break;
	case VIRTIO_VSOCK_OP_RW:
		if (!is_stamped(packet->payload, stream->received, packet->header.len))
			fail("the wrong data was received");
		stream->received += packet->header.len;
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		send_packet(VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
		break;
	case VIRTIO_VSOCK_OP_CREDIT_UPDATE:
		break;
	default:
		fail("the connection has ended");
	}
}

/* A reader that keeps up empties the socket each time, and Linux then returns the credit. */
static void receive_packets(void)
{
	struct rx_packet *packet;
	uint32_t written;

	while ((packet = ring_take(stream->rx, &written))) {
		handle_packet(packet);
		stream->idle_buffers[stream->idle_buffer_count++] = packet;
	}
	ring_arm(stream->rx);
	if (stream->idle_buffer_count > RING_SIZE / 2)
		refill();
	if (stream->received_told != stream->received)
		send_packet(VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
}

static void open_stream(void)
{
	volatile uint32_t *registers = virtio_find(VIRTIO_ID_VSOCK, 0);
	uint32_t features = virtio_negotiate(registers, RING_FEATURES);

	stream = load_allocate(sizeof(*stream));
	stream->cid = virtio_config(registers, offsetof(struct virtio_vsock_config, guest_cid));
	ARRAY_FOR_EACH(packet, stream->packets) {
		packet->payload = load_allocate(PAYLOAD_MAX);
		stream->idle_packets[stream->idle_packet_count++] = packet;
	}
	ARRAY_FOR_EACH(packet, stream->buffers)
		stream->idle_buffers[stream->idle_buffer_count++] = packet;
	stream->rx = ring_open(registers, 0, features);
	stream->tx = ring_open(registers, 1, features);
	ring_open(registers, 2, features);
	virtio_start(registers);
	refill();
	send_packet(VIRTIO_VSOCK_OP_REQUEST, 0);
	while (!stream->is_open)
		receive_packets();
}

/* Whole stamps only, so that the far end finds each one however the stream is cut up. */
static void send_until(uint64_t end)
{
	while (stream->sent < end) {
		uint32_t window = MIN(stream->host_window, WINDOW_SIZE);
		uint32_t credit = window - ((uint32_t)stream->sent - stream->host_forwarded);
		uint32_t length = MIN(end - stream->sent, credit) & -sizeof(struct stamp);

		if (length)
			send_packet(VIRTIO_VSOCK_OP_RW, length);
		receive_packets();
	}
}

static void receive_until(uint64_t end)
{
	while (stream->received < end)
		receive_packets();
}

static void run(void (*move_until)(uint64_t end), uint64_t count)
{
	static uint64_t position;

	if (!stream)
		open_stream();
	load_begin();
	for (uint64_t now = arch_ticks(); count--; now = load_record(now))
		move_until(position += OPERATION_SIZE);
	load_report();
}

/* COUNT */
static void load_sending(const uint64_t *arguments)
{
	run(send_until, arguments[0]);
}

/* COUNT */
static void load_receiving(const uint64_t *arguments)
{
	run(receive_until, arguments[0]);
}

const struct command vsock_loads[] = {
	{ "load-vsock-receive", 1, load_receiving },
	{ "load-vsock-send", 1, load_sending },
	{ 0 },
};
