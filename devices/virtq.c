/*
 * Section 2.7 of the virtio 1.2 specification. Another vCPU may rewrite the ring while it is being
 * walked, so every field is fetched exactly once, by a volatile or atomic access.
 */
#include "devices/virtq.h"

#include <endian.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "base/checked.h"
#include "devices/virtio.h"

struct descriptor {
	uint64_t address;
	uint32_t length;
	uint16_t flags;
	uint16_t next;
};

/* A chain of descriptors, as far as it has been walked. */
struct chain {
	const struct vring_desc *table;
	uint32_t table_size;
	bool indirect;
	unsigned int count;
	unsigned int readable_count;
	uint32_t bytes;
};

const struct state_field virtq_state[] = {
	STATE_UINT(1, struct virtq, size),	    STATE_UINT(2, struct virtq, desc_address),
	STATE_UINT(3, struct virtq, avail_address), STATE_UINT(4, struct virtq, used_address),
	STATE_BOOL(5, struct virtq, ready),	    STATE_UINT(6, struct virtq, next_avail),
	STATE_UINT(7, struct virtq, next_used),	    STATE_END,
};

static uint16_t load16(const __virtio16 *field, memory_order order)
{
	return le16toh(__atomic_load_n(field, order));
}

static void store16(__virtio16 *field, uint16_t value, memory_order order)
{
	__atomic_store_n(field, htole16(value), order);
}

/* Each ring is followed by one index, which says when its writer wants to be told of the other. */
static const __virtio16 *used_event(const struct virtq *q)
{
	return &q->avail->ring[q->size];
}

static __virtio16 *avail_event(const struct virtq *q)
{
	return (__virtio16 *)&q->used->ring[q->size];
}

/* Asked for again with each batch of writes, which is what marks it dirty. */
static struct vring_used *writable_used_ring(const struct virtq *q)
{
	return guest_mem_writable(q->dev->mem, q->used_address,
				  sizeof(*q->used) + q->size * sizeof(q->used->ring[0]) +
					  sizeof(__virtio16));
}

void virtq_reset(struct virtq *q)
{
	*q = (struct virtq){ .dev = q->dev, .size = VIRTQ_SIZE_MAX };
}

const char *virtq_enable(struct virtq *q)
{
	const struct guest_mem *mem = q->dev->mem;

	q->ready = false;
	if (!is_power_of_2(q->size) || q->size > VIRTQ_SIZE_MAX)
		return "its size is not a power of two within the maximum";
	if (!is_aligned(q->desc_address, VRING_DESC_ALIGN_SIZE) ||
	    !is_aligned(q->avail_address, VRING_AVAIL_ALIGN_SIZE) ||
	    !is_aligned(q->used_address, VRING_USED_ALIGN_SIZE))
		return "it is misaligned";

	q->desc = guest_mem_readable(mem, q->desc_address, q->size * sizeof(*q->desc));
	q->avail = guest_mem_readable(mem, q->avail_address,
				      sizeof(*q->avail) + (q->size + 1) * sizeof(__virtio16));
	q->used = writable_used_ring(q);
	if (!q->desc || !q->avail || !q->used)
		return "it is not in RAM";
	if (q->next_avail != q->next_used)
		return "it has requests in flight";

	q->known_avail = q->next_avail;
	q->flushed_used = q->next_used;
	q->ready = true;
	return NULL;
}

static struct descriptor fetch_descriptor(const struct vring_desc *table, uint16_t index)
{
	/* An indirect table need not be aligned. */
	const volatile struct {
		struct vring_desc desc;
	} PACKED *shared = (const void *)((const char *)table + index * sizeof(*table));

	return (struct descriptor){
		.address = le64toh(shared->desc.addr),
		.length = le32toh(shared->desc.len),
		.flags = le16toh(shared->desc.flags),
		.next = le16toh(shared->desc.next),
	};
}

/* This and the next two return what is wrong with the chain, or NULL. */
static const char *enter_indirect(struct virtq *q, struct chain *chain, struct descriptor desc)
{
	if (!virtio_has(q->dev, VIRTIO_RING_F_INDIRECT_DESC))
		return "indirect descriptors were not negotiated";
	if (chain->indirect || (desc.flags & VRING_DESC_F_NEXT))
		return "an indirect table is nested or chained";
	if (desc.length % sizeof(*chain->table))
		return "an indirect table ends within a descriptor";

	chain->indirect = true;
	chain->table_size = desc.length / sizeof(*chain->table);
	chain->table = guest_mem_readable(q->dev->mem, desc.address, desc.length);
	return chain->table ? NULL : "an indirect table is not in RAM";
}

static const char *add_buffer(struct virtq *q, struct chain *chain, struct descriptor desc,
			      struct iovec *buffers)
{
	const void *host;

	/* This is also what ends a chain that loops. */
	if (chain->count == q->size)
		return "a chain is longer than the queue";
	if (!checked_add(chain->bytes, desc.length, &chain->bytes))
		return "a chain holds 4 GiB or more";

	if (desc.flags & VRING_DESC_F_WRITE) {
		host = guest_mem_writable(q->dev->mem, desc.address, desc.length);
	} else if (chain->readable_count++ == chain->count) {
		host = guest_mem_readable(q->dev->mem, desc.address, desc.length);
	} else {
		return "a readable buffer follows a writable one";
	}
	if (!host)
		return "a buffer is not in RAM";
	buffers[chain->count++] = (struct iovec){ (void *)host, desc.length };
	return NULL;
}

static const char *walk_chain(struct virtq *q, struct virtq_request *req)
{
	struct chain chain = { .table = q->desc, .table_size = q->size };
	uint16_t index = req->head;

	for (;;) {
		if (index >= chain.table_size)
			return "a descriptor's index is out of range";

		struct descriptor desc = fetch_descriptor(chain.table, index);
		bool indirect = desc.flags & VRING_DESC_F_INDIRECT;
		const char *fault = indirect ? enter_indirect(q, &chain, desc) :
					       add_buffer(q, &chain, desc, req->buffers);

		if (fault)
			return fault;
		if (!indirect && !(desc.flags & VRING_DESC_F_NEXT))
			break;
		index = indirect ? 0 : desc.next;
	}
	req->readable = iov_cursor(req->buffers, chain.readable_count);
	req->writable =
		iov_cursor(req->buffers + chain.readable_count, chain.count - chain.readable_count);
	return NULL;
}

static bool fail(struct virtq *q, const char *fault)
{
	virtio_fail(q->dev, "queue %td: %s", q - q->dev->queues, fault);
	return false;
}

static bool look_for_requests(struct virtq *q)
{
	/* Acquire: the entries and descriptors below this index are read after it. */
	uint16_t avail = load16(&q->avail->idx, memory_order_acquire);
	uint16_t outstanding = avail - q->flushed_used;
	uint16_t popped = q->next_avail - q->flushed_used;

	if (outstanding > q->size || outstanding < popped)
		return fail(q, "the available index is out of range");
	q->known_avail = avail;
	return avail != q->next_avail;
}

static bool has_request(struct virtq *q)
{
	if (q->known_avail != q->next_avail || look_for_requests(q))
		return true;
	if (!virtio_has(q->dev, VIRTIO_RING_F_EVENT_IDX))
		return false;

	q->used = writable_used_ring(q);
	store16(avail_event(q), q->next_avail, memory_order_relaxed);
	/* Either the driver sees that index and notifies, or the second look sees its request. */
	atomic_thread_fence(memory_order_seq_cst);
	return look_for_requests(q);
}

bool virtq_pop(struct virtq *q, struct virtq_request *req)
{
	if (!q->ready || q->dev->needs_reset || !has_request(q))
		return false;

	req->head = load16(&q->avail->ring[q->next_avail & (q->size - 1)], memory_order_relaxed);

	const char *fault = walk_chain(q, req);

	if (fault)
		return fail(q, fault);
	q->next_avail++;
	return true;
}

void virtq_unpop(struct virtq *q, unsigned int count)
{
	q->next_avail -= count;
}

void virtq_push(struct virtq *q, uint16_t head, uint32_t written)
{
	q->used->ring[q->next_used++ & (q->size - 1)] = (struct vring_used_elem){
		.id = htole32(head),
		.len = htole32(written),
	};
}

static bool driver_wants_interrupt(const struct virtq *q, uint16_t old_used)
{
	if (virtio_has(q->dev, VIRTIO_RING_F_EVENT_IDX))
		return vring_need_event(load16(used_event(q), memory_order_relaxed), q->next_used,
					old_used);
	return !(load16(&q->avail->flags, memory_order_relaxed) & VRING_AVAIL_F_NO_INTERRUPT);
}

/* Returns whether the guest wants an interrupt for it. */
static bool publish(struct virtq *q)
{
	uint16_t old_used = q->flushed_used;

	if (old_used == q->next_used)
		return false;
	q->flushed_used = q->next_used;
	q->used = writable_used_ring(q);
	/* Release: a driver that sees this index also sees the entries and the data below it. */
	store16(&q->used->idx, q->next_used, memory_order_release);
	/* Either the driver sees that index before it sleeps, or its wish to be woken is seen. */
	atomic_thread_fence(memory_order_seq_cst);
	return driver_wants_interrupt(q, old_used);
}

void virtq_flush(struct virtq *q)
{
	if (publish(q))
		virtio_interrupt(q->dev, VIRTIO_MMIO_INT_VRING);
}

void virtq_flush_all(struct virtio_dev *dev)
{
	bool interrupts = false;

	for (unsigned int i = 0; i < dev->queue_count; i++)
		interrupts |= publish(&dev->queues[i]);
	if (interrupts)
		virtio_interrupt(dev, VIRTIO_MMIO_INT_VRING);
}
