/*
 * Stands in for hutch-init, so that hutch can run sandboxes on a KVM that cannot run Linux. A
 * command's argument is a script, and its output is that script's answers. Any other request just
 * succeeds. It keeps nothing for a stream, so it takes one command at a time, in small frames.
 */
#include <linux/virtio_vsock.h>

#include "guest/protocol.h"
#include "tests/bare/virtio.h"

#define RX 0
#define TX 1
#define PAYLOAD_SIZE 4096

static struct packet {
	struct virtio_vsock_hdr header;
	uint8_t payload[PAYLOAD_SIZE];
} packets[QUEUE_SLOTS], answer;

static struct device *device;
static char script[PAYLOAD_SIZE];

static void put(const void *bytes, size_t length)
{
	if (length > PAYLOAD_SIZE - answer.header.len)
		fail("the answer is too long");
	memcpy(answer.payload + answer.header.len, bytes, length);
	answer.header.len += length;
}

#define PUT_WORDS(...) put((uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))
#define PUT_FRAME(type, ...) PUT_WORDS(type, sizeof((uint32_t[]){ __VA_ARGS__ }), __VA_ARGS__)

static void put_output(char c)
{
	PUT_WORDS(AGENT_STDOUT, 1);
	put(&c, 1);
}

static void send(uint16_t op)
{
	const struct buffer request[] = { BUFFER_OUT(answer.header),
					  { (uintptr_t)answer.payload, answer.header.len } };

	answer.header.op = op;
	queue_call(&device->queues[TX], request, answer.header.len ? 2 : 1);
	answer.header.len = 0;
}

static void execute(void)
{
	PUT_FRAME(AGENT_STARTED, 2);
	print_char = put_output;
	run_script(script);
	print_char = arch_put_char;
}

static void take_frame(uint32_t type, const uint8_t *payload, uint32_t length)
{
	uint32_t word;

	memcpy(&word, payload, sizeof(word));
	switch (type) {
	case AGENT_ARGUMENT:
		memcpy(script, payload, length);
		script[length] = '\0';
		break;
	case AGENT_EXEC:
		execute();
		PUT_FRAME(AGENT_EXITED, 0);
		break;
	case AGENT_ASSIGN:
	case AGENT_MOUNTS:
	case AGENT_PRELOAD:
		PUT_FRAME(AGENT_EXITED, 0);
		break;
	case AGENT_TRACE:
	case AGENT_TRACE_SETTLE:
		PUT_FRAME(AGENT_STARTED, 0);
		PUT_FRAME(AGENT_TRACE_COUNT, 0, word);
		break;
	case AGENT_SHUT_DOWN:
		arch_reset();
	}
}

static void take_frames(const uint8_t *at, const uint8_t *end)
{
	for (uint32_t head[2]; at < end; at += sizeof(head) + head[1]) {
		memcpy(head, at, sizeof(head));
		if (at + sizeof(head) + head[1] > end)
			fail("a frame came in pieces");
		take_frame(head[0], at + sizeof(head), head[1]);
	}
}

static void take_packet(const struct packet *packet)
{
	const struct virtio_vsock_hdr *in = &packet->header;

	answer.header =
		(struct virtio_vsock_hdr){ in->dst_cid,	 in->src_cid,	   in->dst_port,
					   in->src_port, .type = in->type, .buf_alloc = GIB };
	if (in->op == VIRTIO_VSOCK_OP_SHUTDOWN) {
		send(VIRTIO_VSOCK_OP_RST);
	} else if (in->op == VIRTIO_VSOCK_OP_REQUEST) {
		send(VIRTIO_VSOCK_OP_RESPONSE);
		PUT_FRAME(AGENT_HELLO, AGENT_MAGIC, AGENT_VERSION);
	} else if (in->op == VIRTIO_VSOCK_OP_RW) {
		take_frames(packet->payload, packet->payload + in->len);
	}
	if (answer.header.len)
		send(VIRTIO_VSOCK_OP_RW);
}

/* Never returns. */
static void serve(const uint64_t *arguments)
{
	device = virtio_device(VIRTIO_ID_VSOCK, 0, 3);

	struct queue *rx = &device->queues[RX];
	unsigned int slot;

	for (slot = 0; slot < QUEUE_SLOTS; slot++)
		queue_submit(rx, slot, &BUFFER_IN(packets[slot]), 1);
	for (;;) {
		while (__atomic_load_n(&rx->used.index, __ATOMIC_ACQUIRE) == rx->next_used)
			arch_nap();
		queue_wait(rx, &slot);
		take_packet(&packets[slot]);
		queue_submit(rx, slot, &BUFFER_IN(packets[slot]), 1);
	}
}

const struct command agent_commands[] = {
	{ "agent", 0, serve },
	{ 0 },
};
