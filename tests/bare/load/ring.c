#include "tests/bare/load/load.h"

struct ring *ring_open(volatile uint32_t *registers, uint16_t number, uint32_t features)
{
	struct ring *ring = load_allocate(sizeof(*ring));

	if (!(features & BIT(VIRTIO_RING_F_EVENT_IDX)))
		fail("a device lacks EVENT_IDX");
	vring_init(&ring->shared, RING_SIZE, load_allocate(vring_size(RING_SIZE, PAGE_SIZE)),
		   PAGE_SIZE);
	for (uint16_t i = 0; i < RING_SIZE; i++)
		ring->shared.desc[i].next = (i + 1) % RING_SIZE;
	ring->free_count = RING_SIZE;
	ring->has_indirect = features & BIT(VIRTIO_RING_F_INDIRECT_DESC);
	ring->number = number;
	ring->notify = virtio_add_queue(registers, number, &ring->shared);
	return ring;
}

bool ring_has_room(const struct ring *ring, unsigned int buffer_count)
{
	return ring->free_count >= (ring->has_indirect ? 1 : buffer_count);
}

/* Follows the descriptors' links, which are set already. Returns the last one's index. */
static uint16_t describe(struct vring_desc *table, uint16_t index, const struct buffer *buffers,
			 unsigned int count)
{
	for (;; index = table[index].next, buffers++) {
		table[index].addr = buffers->address;
		table[index].len = buffers->length;
		table[index].flags = buffers->device_writes ? VRING_DESC_F_WRITE : 0;
		if (--count == 0)
			return index;
		table[index].flags |= VRING_DESC_F_NEXT;
	}
}

void ring_add(struct ring *ring, const struct buffer *buffers, unsigned int count, void *owner)
{
	struct vring_desc *descriptors = ring->shared.desc;
	uint16_t head = ring->first_free;
	struct ring_chain *chain = &ring->chains[head];

	if (!ring_has_room(ring, count))
		fail("a ring is full");
	if (ring->has_indirect && count > 1) {
		struct buffer table = { (uintptr_t)chain->table, count * sizeof(chain->table[0]) };

		for (unsigned int i = 0; i < count; i++)
			chain->table[i].next = (uint16_t)(i + 1);
		describe(chain->table, 0, buffers, count);
		chain->last = describe(descriptors, head, &table, 1);
		chain->length = 1;
		descriptors[head].flags = VRING_DESC_F_INDIRECT;
	} else {
		chain->last = describe(descriptors, head, buffers, count);
		chain->length = (uint16_t)count;
	}
	chain->owner = owner;
	ring->first_free = descriptors[chain->last].next;
	ring->free_count -= chain->length;
	ring->shared.avail->ring[ring->next_available++ % RING_SIZE] = head;
	__atomic_store_n(&ring->shared.avail->idx, ring->next_available, __ATOMIC_RELEASE);
}

void ring_kick(struct ring *ring)
{
	if (ring->kicked_available == ring->next_available)
		return;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (vring_need_event(__atomic_load_n(&vring_avail_event(&ring->shared), __ATOMIC_RELAXED),
			     ring->next_available, ring->kicked_available))
		*ring->notify = ring->number;
	ring->kicked_available = ring->next_available;
}

void *ring_take(struct ring *ring, uint32_t *written)
{
	if (__atomic_load_n(&ring->shared.used->idx, __ATOMIC_ACQUIRE) == ring->next_used)
		return NULL;

	struct vring_used_elem used = ring->shared.used->ring[ring->next_used++ % RING_SIZE];
	struct ring_chain *chain = &ring->chains[used.id % RING_SIZE];

	if (used.id >= RING_SIZE || !chain->length)
		fail("a device completed a request that was never made");
	ring->shared.desc[chain->last].next = ring->first_free;
	ring->first_free = (uint16_t)used.id;
	ring->free_count += chain->length;
	chain->length = 0;
	*written = used.len;
	return chain->owner;
}

/* A polling loop calls this all the time, and must not keep taking the line from the device. */
static void set_used_event(struct ring *ring, uint16_t index)
{
	if (vring_used_event(&ring->shared) != index)
		__atomic_store_n(&vring_used_event(&ring->shared), index, __ATOMIC_SEQ_CST);
}

void ring_arm(struct ring *ring)
{
	set_used_event(ring, ring->next_used);
}

void ring_arm_late(struct ring *ring)
{
	uint16_t outstanding = ring->next_available - ring->next_used;

	set_used_event(ring, ring->next_used + outstanding * 3 / 4);
}
