/* Where a ring may lie, and how its indices move. The sizes are those of the specification. */
#include <string.h>

#include "tests/exhaustive/rig.h"

#define DESC_BYTES(size) ((wide)16 * (size))
#define AVAIL_BYTES(size) (6 + (wide)2 * (size))
#define USED_BYTES(size) (6 + (wide)8 * (size))
#define EVENT_IDX BIT(VIRTIO_RING_F_EVENT_IDX)
#define RING_SIZE_MAX 4
#define UNWRITTEN 0xee

static struct virtq_request request;

static void try_geometry(struct virtq q)
{
	const void *desc = rig_host(q.desc_address, DESC_BYTES(q.size));
	const void *avail = rig_host(q.avail_address, AVAIL_BYTES(q.size));
	const void *used = rig_host(q.used_address, USED_BYTES(q.size));
	bool is_good = __builtin_popcount(q.size) == 1 && q.size <= 256 && desc && avail && used &&
		       q.desc_address % 16 == 0 && q.avail_address % 2 == 0 &&
		       q.used_address % 4 == 0 && q.next_avail == q.next_used;

	cases++;
	q.ready = true;
	expect(!virtq_enable(&q) == is_good && q.ready == is_good);
	if (is_good)
		expect(q.desc == desc && q.avail == avail && q.used == used);
	else
		expect(!virtq_pop(&q, &request) && !rig.dev.needs_reset);
}

/* Slides one part of the ring, a byte at a time, over each end of each region and over 2^64. */
static void slide(struct virtq *q, uint64_t *address, wide length)
{
	const uint64_t ends[] = { 0, LOW_SIZE, HIGH_AT, HIGH_AT + HIGH_SIZE }, home = *address;

	ARRAY_FOR_EACH(end, ends) {
		for (int step = -17; step <= 17; step++) {
			*address = *end + (uint64_t)step;
			try_geometry(*q);
			*address -= (uint64_t)length;
			try_geometry(*q);
		}
	}
	*address = home;
}

static void try_size(uint32_t size)
{
	struct virtq *q = rig_queue(size, 0, 0);

	slide(q, &q->desc_address, DESC_BYTES(size));
	slide(q, &q->avail_address, AVAIL_BYTES(size));
	slide(q, &q->used_address, USED_BYTES(size));
	q->next_avail++;
	try_geometry(*q);
}

void check_geometries(void)
{
	for (uint32_t size = 0; size <= 2 * VIRTQ_SIZE_MAX; size++)
		try_size(size);
	for (unsigned int bit = 10; bit < 32; bit++) {
		try_size(1U << bit);
		try_size(1U << bit | VIRTQ_SIZE_MAX);
	}
}

/* How far a queue has got since `base`, its last flush: pushed <= popped <= known <= size. */
struct progress {
	uint16_t base, pushed, popped, known;
};

static struct vring ring_of(uint32_t size)
{
	return (struct vring){ size, rig_host(DESC_AT, 0), rig_host(AVAIL_AT, 0),
			       rig_host(USED_AT, 0) };
}

/* Each slot names another descriptor, so a request tells which slot it came from. */
static uint16_t head_at(const struct vring *ring, unsigned int position)
{
	return (uint16_t)((position + 1) % ring->num);
}

/* Gets there by the walker's own operations. */
static struct virtq *reach(struct vring *ring, uint64_t features, struct progress at)
{
	struct virtq *q = rig_queue(ring->num, features, at.base);

	memset(ring->desc, 0, DESC_BYTES(ring->num));
	memset(ring->avail, UNWRITTEN, GUEST_PAGE_SIZE);
	memset(ring->used, UNWRITTEN, GUEST_PAGE_SIZE);
	for (unsigned int slot = 0; slot < ring->num; slot++)
		ring->avail->ring[slot] = head_at(ring, slot);
	ring->avail->idx = at.base + at.known;

	expect(!virtq_enable(q));
	for (unsigned int i = 0; i < at.known; i++)
		expect(virtq_pop(q, &request) && request.head == head_at(ring, at.base + i));
	virtq_unpop(q, at.known - at.popped);
	for (unsigned int i = 0; i < at.pushed; i++)
		virtq_push(q, head_at(ring, at.base + i), i);
	expect(virtq_backlog(q) == at.known - at.popped);
	rig_take_dirty();
	return q;
}

/* The guest sets its index to `offered` past the base, and the device pops. */
static void try_pop(struct vring *ring, struct virtq q, struct progress at, uint16_t offered)
{
	uint16_t next = at.base + at.popped;
	bool looks = at.popped == at.known;
	bool is_broken = looks && (offered < at.popped || offered > ring->num);
	bool is_empty = looks && offered == at.popped;
	bool asks = virtio_has(q.dev, VIRTIO_RING_F_EVENT_IDX) && is_empty;

	cases++;
	ring->avail->idx = at.base + offered;
	vring_avail_event(ring) = ~next;
	expect(virtq_pop(&q, &request) == (!is_broken && !is_empty));
	expect(rig.dev.needs_reset == is_broken);
	if (is_broken) {
		ring->avail->idx = next + 1;
		expect(!virtq_pop(&q, &request));
		rig.dev.needs_reset = false;
		rig_take_dirty();
		return;
	}
	expect(is_empty || request.head == head_at(ring, next));
	expect(q.next_avail == (uint16_t)(next + !is_empty));
	expect(q.known_avail == (uint16_t)(at.base + (looks ? offered : at.known)));
	expect(vring_avail_event(ring) == (uint16_t)(asks ? next : ~next));
	expect(rig_take_dirty() == rig_pages(USED_AT, asks));
}

/* The guest puts `wish` in both places that say when to interrupt it, and the device flushes. */
static void try_flush(struct vring *ring, struct virtq q, struct progress at, uint16_t wish)
{
	uint16_t used = at.base + at.pushed;
	bool is_wanted = virtio_has(q.dev, VIRTIO_RING_F_EVENT_IDX) ?
				 (uint16_t)(wish - at.base) < at.pushed :
				 at.pushed && wish % 2 == 0;

	cases++;
	rig.interrupts = 0;
	ring->avail->flags = vring_used_event(ring) = wish;
	ring->used->idx = ~used;
	virtq_flush(&q);
	expect(rig.interrupts == is_wanted && q.flushed_used == used);
	expect(ring->used->idx == (uint16_t)(at.pushed ? used : ~used));
	expect(rig_take_dirty() == rig_pages(USED_AT, at.pushed));
}

/* The bits of `behind` say which queues have yet to flush. The third is none of the device's. */
static void try_flush_all(struct vring *ring, const struct virtq *q, struct progress at,
			  unsigned int behind)
{
	struct virtio_dev dev = { .queue_count = 2, .queues = { *q, *q, *q } };

	for (unsigned int i = 0; i < dev.queue_count; i++)
		dev.queues[i].flushed_used = behind & BIT(i) ? at.base : q->next_used;
	cases++;
	rig.interrupts = 0;
	ring->avail->flags = 0;
	vring_used_event(ring) = at.base;
	virtq_flush_all(&dev);
	expect(rig.interrupts == (at.pushed && behind));
	for (unsigned int i = 0; i <= dev.queue_count; i++)
		expect(dev.queues[i].flushed_used ==
		       (i < dev.queue_count ? q->next_used : at.base));
	expect(rig_take_dirty() == rig_pages(USED_AT, at.pushed && behind));
}

static void expect_pushed(const struct vring *ring, struct progress at)
{
	for (unsigned int i = 0; i < ring->num; i++) {
		struct vring_used_elem used = ring->used->ring[(at.base + i) % ring->num];

		if (i < at.pushed)
			expect(used.id == head_at(ring, at.base + i) && used.len == i);
		else
			expect(used.id == UNWRITTEN * 0x01010101U && used.len == used.id);
	}
}

/* The guest's index and its wish take every value within `distance` of the base. */
static void try_progress(struct vring ring, uint64_t features, struct progress at, int distance)
{
	struct virtq *q = reach(&ring, features, at);

	expect_pushed(&ring, at);
	for (int value = -distance; value < distance; value++) {
		try_pop(&ring, *q, at, (uint16_t)value);
		try_flush(&ring, *q, at, (uint16_t)(at.base + value));
	}
	for (unsigned int behind = 0; behind < 4; behind++)
		try_flush_all(&ring, q, at, behind);
}

static void try_base(uint16_t base, int distance)
{
	struct progress at = { base };

	for (uint32_t size = 1; size <= RING_SIZE_MAX; size *= 2) {
		for (at.known = 0; at.known <= size; at.known++) {
			for (at.popped = 0; at.popped <= at.known; at.popped++) {
				for (at.pushed = 0; at.pushed <= at.popped; at.pushed++) {
					try_progress(ring_of(size), 0, at, distance);
					try_progress(ring_of(size), EVENT_IDX, at, distance);
				}
			}
		}
	}
}

void check_indices(void)
{
	for (int base = -RING_SIZE_MAX - 1; base <= RING_SIZE_MAX; base++) {
		try_base((uint16_t)base, 4 * RING_SIZE_MAX);
		try_base((uint16_t)(base + INT16_MAX), 4 * RING_SIZE_MAX);
	}
}

void check_far_indices(void)
{
	try_base(UINT16_MAX - 1, -INT16_MIN);
}
