/*
 * Chains of descriptors. A descriptor is filled in, with each value in turn, only when the model
 * comes to read it. Until then it is poisoned, so AddressSanitizer shows that the walker does not
 * read it either, and one case stands for every ring that differs only in such descriptors.
 */
#include <sanitizer/asan_interface.h>
#include <string.h>

#include "tests/exhaustive/rig.h"

#define RING_SIZE_MAX 4
#define ENTRY sizeof(struct vring_desc)
#define KNOWN_FLAGS (VRING_DESC_F_NEXT | VRING_DESC_F_WRITE | VRING_DESC_F_INDIRECT)
/* A byte past the start of its page, since a table need not be aligned. */
#define ODD_TABLE_AT (TABLE_AT + 1)

struct range {
	uint64_t address;
	uint32_t length;
	uint32_t ring_size_max; /* one that lets a chain go on multiplies the number of cases */
};

static const struct range buffers[] = {
	{ BUFFER_AT, 1, 4 },	{ LOW_SIZE, 0, 2 },
	{ LOW_SIZE - 2, 2, 2 }, { HIGH_AT, UINT32_MAX - 1, 2 },
	{ LOW_SIZE - 2, 3, 4 }, { HIGH_AT - 1, 2, 4 },
	{ UINT64_MAX, 2, 4 },	{ 0 },
};

static const struct range tables[] = {
	{ ODD_TABLE_AT, 0, 4 },		{ ODD_TABLE_AT, ENTRY, 2 },
	{ ODD_TABLE_AT, 3 * ENTRY, 4 }, { ODD_TABLE_AT, 3 * ENTRY + 8, 4 },
	{ DESC_AT, 2 * ENTRY, 2 }, /* the ring's own */
	{ LOW_SIZE - ENTRY, ENTRY, 2 }, { LOW_SIZE - ENTRY, 2 * ENTRY, 4 },
	{ -ENTRY, 2 * ENTRY, 4 },	{ 0 },
};

/* From the first of a table to one past the last of the longest, and the highest. */
static const uint16_t indices[] = { 0, 1, 2, 3, 4, UINT16_MAX };

/* What the model makes of the descriptors that are filled in. */
struct walk {
	enum {
		GOOD,
		BAD,
		UNDECIDED
	} verdict;
	uint64_t unread; /* the address of the descriptor that it needs next */
	struct vring_desc chain[RING_SIZE_MAX + 1];
	unsigned int count;
	unsigned int visits; /* to descriptors of either kind */
};

static uint64_t filled[2 * RING_SIZE_MAX];
static unsigned int filled_count;

static bool is_filled(uint64_t address)
{
	for (unsigned int i = 0; i < filled_count; i++)
		if (filled[i] == address)
			return true;
	return false;
}

/* The rules for a whole list of buffers. A list that breaks them is not mended by going on. */
static bool is_acceptable(const struct walk *walk, uint32_t ring_size)
{
	bool has_writable = false;
	wide bytes = 0;

	for (const struct vring_desc *desc = walk->chain; desc < walk->chain + walk->count;
	     desc++) {
		if (!rig_host(desc->addr, desc->len) ||
		    (has_writable && !(desc->flags & VRING_DESC_F_WRITE)))
			return false;
		has_writable = desc->flags & VRING_DESC_F_WRITE;
		bytes += desc->len;
	}
	return walk->count <= ring_size && bytes <= UINT32_MAX;
}

static int follow(struct walk *walk, uint32_t ring_size, uint64_t table, uint64_t entries,
		  uint16_t index, bool may_be_indirect)
{
	uint64_t address = table + index * ENTRY;
	struct vring_desc desc;

	if (index >= entries)
		return BAD;
	if (!is_filled(address)) {
		walk->unread = address;
		return UNDECIDED;
	}
	walk->visits++;
	memcpy(&desc, rig_host(address, ENTRY), ENTRY);
	if (desc.flags & VRING_DESC_F_INDIRECT) {
		if (!may_be_indirect || desc.flags & VRING_DESC_F_NEXT || desc.len % ENTRY ||
		    !rig_host(desc.addr, desc.len))
			return BAD;
		return follow(walk, ring_size, desc.addr, desc.len / ENTRY, 0, false);
	}
	walk->chain[walk->count++] = desc;
	if (!is_acceptable(walk, ring_size))
		return BAD;
	if (!(desc.flags & VRING_DESC_F_NEXT))
		return GOOD;
	return follow(walk, ring_size, table, entries, desc.next, may_be_indirect);
}

static void compare(struct virtq q, uint16_t head, const struct walk *walk)
{
	static struct virtq_request request;
	uint64_t readable = 0, writable = 0, dirty = 0;
	unsigned int readable_count = 0;

	cases++;
	rig.dev.needs_reset = false;
	memset(request.buffers, 0, (RING_SIZE_MAX + 1) * sizeof(request.buffers[0]));
	rig_take_dirty();
	/* To mark 4 GiB is slow. */
	rig.mem.dirty = rig.dirty;
	for (unsigned int i = 0; i < walk->count; i++)
		if (walk->chain[i].len > LOW_SIZE)
			rig.mem.dirty = NULL;

	rig.fetched = 0;
	expect(virtq_pop(&q, &request) == (walk->verdict == GOOD));
	/* The index, the head and each descriptor, once. */
	expect(!rig.counts_fetches || rig.fetched == 2 + 2 + walk->visits * ENTRY);
	expect(rig.dev.needs_reset == (walk->verdict == BAD));
	expect(q.next_avail == (walk->verdict == GOOD) && !request.buffers[q.size].iov_base);
	if (walk->verdict == BAD)
		return;

	for (unsigned int i = 0; i < walk->count; i++) {
		const struct vring_desc *desc = &walk->chain[i];

		expect(request.buffers[i].iov_base == rig_host(desc->addr, desc->len));
		expect(request.buffers[i].iov_len == desc->len);
		if (desc->flags & VRING_DESC_F_WRITE) {
			writable += desc->len;
			dirty |= rig_pages(desc->addr, desc->len);
		} else {
			readable += desc->len;
			readable_count++;
		}
	}
	expect(request.head == head && (!rig.mem.dirty || rig_take_dirty() == dirty));
	expect(request.readable.vec == request.buffers && request.readable.left == readable);
	expect(request.writable.vec == request.buffers + readable_count);
	expect(request.writable.left == writable);
	expect(!request.readable.offset && !request.writable.offset);
}

static void explore(const struct virtq *q, uint16_t head);

static void fill_in(const struct virtq *q, uint16_t head, uint64_t address, uint16_t flags)
{
	const struct range *range = flags & VRING_DESC_F_INDIRECT ? tables : buffers;
	/* A link that is not to be followed is tried with one value in range and one beyond. */
	size_t stride = (flags & KNOWN_FLAGS & ~VRING_DESC_F_WRITE) == VRING_DESC_F_NEXT ?
				1 :
				ARRAY_SIZE(indices) - 1;

	for (; range->ring_size_max; range++) {
		if (q->size > range->ring_size_max)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(indices); i += stride) {
			struct vring_desc desc = { range->address, range->length, flags,
						   indices[i] };

			memcpy(rig_host(address, ENTRY), &desc, ENTRY);
			explore(q, head);
		}
	}
}

static void explore(const struct virtq *q, uint16_t head)
{
	struct walk walk = { 0 };

	walk.verdict = follow(&walk, q->size, DESC_AT, q->size, head,
			      virtio_has(q->dev, VIRTIO_RING_F_INDIRECT_DESC));
	if (walk.verdict != UNDECIDED) {
		compare(*q, head, &walk);
		return;
	}

	filled[filled_count++] = walk.unread;
	ASAN_UNPOISON_MEMORY_REGION(rig_host(walk.unread, ENTRY), ENTRY);
	for (uint16_t flags = 0; flags <= (uint16_t)KNOWN_FLAGS; flags++) {
		fill_in(q, head, walk.unread, flags);
		if (q->size == 1)
			fill_in(q, head, walk.unread, flags | (uint16_t)~KNOWN_FLAGS);
	}
	ASAN_POISON_MEMORY_REGION(rig_host(walk.unread, ENTRY), ENTRY);
	filled_count--;
}

static void try_ring(uint32_t size, uint64_t features)
{
	struct virtq *q = rig_queue(size, features, 0);
	struct vring_avail *avail = rig_host(AVAIL_AT, 0);

	expect(!virtq_enable(q));
	ASAN_POISON_MEMORY_REGION(rig.mem.host, LOW_SIZE + GUEST_PAGE_SIZE);
	ASAN_UNPOISON_MEMORY_REGION(avail, GUEST_PAGE_SIZE);
	avail->idx = 1;
	ARRAY_FOR_EACH(head, indices) {
		avail->ring[0] = *head;
		explore(q, *head);
	}
	ASAN_UNPOISON_MEMORY_REGION(rig.mem.host, LOW_SIZE + GUEST_PAGE_SIZE);
}

void check_chains(void)
{
	for (uint32_t size = 1; size <= RING_SIZE_MAX; size *= 2) {
		try_ring(size, 0);
		try_ring(size, BIT(VIRTIO_RING_F_INDIRECT_DESC));
	}
}
