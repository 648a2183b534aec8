/* Echoes one vsock stream at a time, dialled by either side. */
#include <linux/virtio_vsock.h>

#include "tests/bare/virtio.h"

#define RX 0
#define TX 1
#define HOST_CID 2
#define DIALLING_PORT 1024
#define PAYLOAD_SIZE 4096
#define WINDOW_SIZE (256 * KIB)
#define BOTH_DIRECTIONS (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)

struct packet {
	struct virtio_vsock_hdr header;
	uint8_t payload[PAYLOAD_SIZE];
};

struct stream {
	struct device *device;
	struct virtio_vsock_hdr out; /* the addresses and credit that every packet carries */
	uint32_t host_window;
	uint32_t host_consumed;
	uint64_t received;
	uint64_t echoed;
	bool is_open;
	uint32_t host_shutdown; /* the directions that the host has ended */
};

static struct packet packets[QUEUE_SLOTS];
static uint8_t window[WINDOW_SIZE];

static void offer_packet(struct device *device, unsigned int slot)
{
	queue_submit(&device->queues[RX], slot, &BUFFER_IN(packets[slot]), 1);
}

static struct stream new_stream(uint32_t port)
{
	static struct device *device;

	if (!device) {
		device = virtio_device(VIRTIO_ID_VSOCK, 0, 3);
		for (unsigned int slot = 0; slot < QUEUE_SLOTS; slot++)
			offer_packet(device, slot);
	}
	return (struct stream){
		.device = device,
		.out.src_cid = virtio_config(device->registers,
					     offsetof(struct virtio_vsock_config, guest_cid)),
		.out.src_port = port,
		.out.dst_cid = HOST_CID,
		.out.type = VIRTIO_VSOCK_TYPE_STREAM,
		.out.buf_alloc = WINDOW_SIZE,
	};
}

/* The payload is the next `length` bytes of the window. */
static void send_packet(struct stream *stream, uint16_t op, uint32_t length)
{
	const struct buffer request[] = {
		BUFFER_OUT(stream->out),
		{ (uintptr_t)&window[stream->echoed % WINDOW_SIZE], length },
	};

	stream->echoed += length;
	stream->out.op = op;
	stream->out.len = length;
	stream->out.fwd_cnt = (uint32_t)stream->echoed;
	queue_call(&stream->device->queues[TX], request, length ? 2 : 1);
}

static void take_payload(struct stream *stream, const struct packet *packet)
{
	if (packet->header.len > PAYLOAD_SIZE ||
	    stream->received + packet->header.len > stream->echoed + WINDOW_SIZE)
		fail("the host sent more than it had room or credit for");
	for (uint32_t i = 0; i < packet->header.len; i++)
		window[stream->received++ % WINDOW_SIZE] = packet->payload[i];
}

static void handle_packet(struct stream *stream, const struct packet *packet)
{
	stream->host_window = packet->header.buf_alloc;
	stream->host_consumed = packet->header.fwd_cnt;

	switch (packet->header.op) {
	case VIRTIO_VSOCK_OP_REQUEST:
		stream->out.dst_port = packet->header.src_port;
		send_packet(stream, VIRTIO_VSOCK_OP_RESPONSE, 0);
		break;
	case VIRTIO_VSOCK_OP_RW:
		take_payload(stream, packet);
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		send_packet(stream, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
		break;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		stream->host_shutdown |= packet->header.flags;
		break;
	case VIRTIO_VSOCK_OP_RST:
		stream->is_open = false;
		break;
	}
}

/* Until a host has dialled, `dst_port` is zero and only a request belongs to the stream. */
static bool belongs_to(const struct stream *stream, const struct virtio_vsock_hdr *header)
{
	return header->dst_port == stream->out.src_port &&
	       (stream->out.dst_port ? header->src_port == stream->out.dst_port :
				       header->op == VIRTIO_VSOCK_OP_REQUEST);
}

static void refuse(struct stream other, const struct virtio_vsock_hdr *request)
{
	other.out.src_port = request->dst_port;
	other.out.dst_port = request->src_port;
	send_packet(&other, VIRTIO_VSOCK_OP_RST, 0);
}

static void receive_packet(struct stream *stream)
{
	unsigned int slot;

	queue_wait(&stream->device->queues[RX], &slot);
	if (belongs_to(stream, &packets[slot].header))
		handle_packet(stream, &packets[slot]);
	else if (packets[slot].header.op == VIRTIO_VSOCK_OP_REQUEST)
		refuse(*stream, &packets[slot].header);
	offer_packet(stream->device, slot);
}

static uint32_t sendable(const struct stream *stream)
{
	uint32_t credit = stream->host_window - ((uint32_t)stream->echoed - stream->host_consumed);
	uint64_t in_one_piece = WINDOW_SIZE - stream->echoed % WINDOW_SIZE;

	return MIN(MIN(stream->received - stream->echoed, in_one_piece), MIN(credit, PAYLOAD_SIZE));
}

/* The side that closes second ends the stream with a reset. */
static void finish(struct stream *stream)
{
	stream->is_open = stream->host_shutdown != BOTH_DIRECTIONS;
	stream->host_shutdown = 0;
	stream->out.flags = BOTH_DIRECTIONS;
	send_packet(stream, stream->is_open ? VIRTIO_VSOCK_OP_SHUTDOWN : VIRTIO_VSOCK_OP_RST, 0);
}

/* Answers with the number of bytes echoed, once the host has finished and has them all. */
static void echo(struct stream *stream)
{
	for (stream->is_open = true; stream->is_open;) {
		if (sendable(stream)) {
			send_packet(stream, VIRTIO_VSOCK_OP_RW, sendable(stream));
		} else if (stream->host_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND &&
			   stream->echoed == stream->received) {
			finish(stream);
		} else {
			receive_packet(stream);
		}
	}
	print(" %lu", stream->echoed);
}

/* PORT */
static void accept_and_echo(const uint64_t *arguments)
{
	struct stream stream = new_stream((uint32_t)arguments[0]);

	echo(&stream);
}

/* PORT */
static void dial_and_echo(const uint64_t *arguments)
{
	static uint32_t dialled;
	struct stream stream = new_stream(DIALLING_PORT + dialled++);

	stream.out.dst_port = (uint32_t)arguments[0];
	send_packet(&stream, VIRTIO_VSOCK_OP_REQUEST, 0);
	echo(&stream);
}

const struct command vsock_commands[] = {
	{ "vsock-accept", 1, accept_and_echo },
	{ "vsock-dial", 1, dial_and_echo },
	{ 0 },
};
