/*
 * Exchanges frames with a far end that answers each one. With large frames one way and small ones
 * the other, that is a TCP stream and its acknowledgements. An operation is a round trip.
 */
#include "base/checked.h"
#include "tests/bare/load/load.h"

#define DEPTH_MAX 64
#define FEATURES                                                                \
	(RING_FEATURES | BIT(VIRTIO_NET_F_MRG_RXBUF) | BIT(VIRTIO_NET_F_CSUM) | \
	 BIT(VIRTIO_NET_F_GUEST_CSUM) | BIT(VIRTIO_NET_F_HOST_TSO4) |           \
	 BIT(VIRTIO_NET_F_GUEST_TSO4))
/* These are Linux's. Its receive buffers grow to a page when the frames are large. */
#define FRAGMENT_SIZE (32 * KIB)
#define SMALL_BUFFER_SIZE 1536
#define REFILL_BATCH 32

#define ARENA_SIZE (4 * MIB)

/* The command's arguments. The sizes are of payloads. */
struct shape {
	uint64_t count;
	uint64_t depth; /* frames that are not yet answered */
	uint64_t frame_size;
	uint64_t answer_size;
};

struct packet {
	struct virtio_net_hdr_mrg_rxbuf virtio;
	struct frame_head head;
	uint8_t payload[];
} PACKED;

static struct link {
	struct ring *rx, *tx;
	struct shape shape;
	uint64_t sent, answered;
	uint64_t sent_at[DEPTH_MAX];
	struct packet *idle_packets[2 * DEPTH_MAX];
	unsigned int idle_packet_count;
	uint32_t buffer_size;
	uint8_t *arena;
	uint64_t arena_offset;
} * link;

/* Buffers are carved from fragments, which lie apart. The ring holds half of them at most. */
static void refill(void)
{
	while (ring_has_room(link->rx, 1)) {
		if (link->arena_offset % (2 * FRAGMENT_SIZE) + link->buffer_size > FRAGMENT_SIZE)
			link->arena_offset =
				align_up(link->arena_offset, 2 * FRAGMENT_SIZE) % ARENA_SIZE;

		uint8_t *memory = link->arena + link->arena_offset;

		link->arena_offset += link->buffer_size;
		ring_add(link->rx, &(struct buffer){ (uintptr_t)memory, link->buffer_size, true },
			 1, memory);
	}
	ring_kick(link->rx);
}

static void open_link(struct shape shape)
{
	volatile uint32_t *registers = virtio_find(VIRTIO_ID_NET, 0);
	uint32_t features = virtio_negotiate(registers, FEATURES);

	if (shape.depth > DEPTH_MAX || (features | RING_FEATURES) != FEATURES)
		fail("the load is too deep, or the device lacks a feature");
	link = load_allocate(sizeof(*link));
	link->shape = shape;
	while (link->idle_packet_count < 2 * shape.depth) {
		struct packet *packet = load_allocate(sizeof(*packet) + shape.frame_size);

		packet->virtio.hdr = frame_offloads(shape.frame_size);
		packet->head = frame_head(shape.frame_size);
		link->idle_packets[link->idle_packet_count++] = packet;
	}
	link->buffer_size = shape.answer_size > SEGMENT_SIZE ? PAGE_SIZE : SMALL_BUFFER_SIZE;
	link->arena = load_allocate(ARENA_SIZE);
	link->rx = ring_open(registers, 0, features);
	link->tx = ring_open(registers, 1, features);
	virtio_start(registers);
	refill();
}

static void send_frame(void)
{
	struct packet *packet = link->idle_packets[--link->idle_packet_count];
	uint64_t size = link->shape.frame_size;
	struct buffer buffers[1 + FRAME_STRIDE / FRAGMENT_SIZE] = { BUFFER_OUT(*packet) };
	unsigned int count = 1;

	stamp(packet->payload, link->sent * FRAME_STRIDE, size);
	for (uint64_t at = 0; at < size; at += FRAGMENT_SIZE)
		buffers[count++] = (struct buffer){ (uintptr_t)&packet->payload[at],
						    MIN(size - at, FRAGMENT_SIZE) };
	/* What is as small as an acknowledgement lies beside its headers. */
	if (size < SEGMENT_SIZE)
		buffers[0].length += buffers[--count].length;
	link->sent_at[link->sent++ % DEPTH_MAX] = arch_ticks();
	ring_add(link->tx, buffers, count, packet);
	ring_arm_late(link->tx);
	ring_kick(link->tx);
}

static void receive_frame(struct packet *packet, uint32_t length)
{
	bool is_answer = packet->head.ethernet.h_proto == __builtin_bswap16(ETH_P_IP);
	uint64_t position = link->answered * FRAME_STRIDE, received = 0;
	uint8_t *memory = (uint8_t *)packet;
	uint32_t skip = sizeof(*packet);

	for (unsigned int left = packet->virtio.num_buffers;; skip = 0) {
		if (is_answer && !is_stamped(memory + skip, position + received, length - skip))
			fail("the wrong data was received");
		received += length - skip;
		if (--left == 0)
			break;
		if (!(memory = ring_take(link->rx, &length)))
			fail("a frame lacks some of its buffers");
	}
	if (is_answer && received != link->shape.answer_size)
		fail("a frame has the wrong length");
	if (is_answer)
		load_record(link->sent_at[link->answered++ % DEPTH_MAX]);
}

static void load_net(const uint64_t *arguments)
{
	struct shape shape = *(const struct shape *)arguments;
	struct packet *packet;
	uint32_t length;

	if (!link)
		open_link(shape);
	load_begin();
	for (uint64_t end = link->sent + shape.count; link->answered < end;) {
		while ((packet = ring_take(link->tx, &length)))
			link->idle_packets[link->idle_packet_count++] = packet;
		while (link->sent < MIN(end, link->answered + shape.depth) &&
		       link->idle_packet_count)
			send_frame();
		while ((packet = ring_take(link->rx, &length)))
			receive_frame(packet, length);
		if (link->rx->free_count > REFILL_BATCH)
			refill();
		ring_arm(link->rx);
	}
	load_report();
}

const struct command net_loads[] = {
	{ "load-net", 4, load_net },
	{ 0 },
};
