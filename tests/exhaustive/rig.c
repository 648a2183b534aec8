#include "tests/exhaustive/rig.h"

#include <linux/virtio_mmio.h>

struct rig rig;

/* In place of devices/virtio.c, whose two would make a system call for each case. */
void virtio_fail(struct virtio_dev *dev, const char *format, ...)
{
	dev->needs_reset = true;
}

void virtio_interrupt(struct virtio_dev *dev, uint32_t cause)
{
	expect(cause == VIRTIO_MMIO_INT_VRING);
	rig.interrupts++;
}

void *rig_host(wide address, wide length)
{
	if (address + length <= LOW_SIZE)
		return rig.mem.host + (size_t)address;
	if (address >= HIGH_AT && address + length <= HIGH_AT + HIGH_SIZE)
		return rig.mem.host + LOW_SIZE + (size_t)(address - HIGH_AT);
	return NULL;
}

struct virtq *rig_queue(uint32_t size, uint64_t features, uint16_t position)
{
	struct virtq *q = &rig.dev.queues[0];

	rig.mem = (struct guest_mem){
		.host = rig.mem.host ?: reserve(LOW_SIZE + HIGH_SIZE),
		.size = LOW_SIZE + HIGH_SIZE,
		.regions = { { 0, LOW_SIZE }, { HIGH_AT, HIGH_SIZE } },
		.region_count = 2,
		.dirty = rig.dirty,
	};
	rig.dev.mem = &rig.mem;
	rig.dev.features = features;
	rig.dev.needs_reset = false;
	q->dev = &rig.dev;
	virtq_reset(q);
	q->size = size;
	q->desc_address = DESC_AT;
	q->avail_address = AVAIL_AT;
	q->used_address = USED_AT;
	q->next_avail = q->next_used = position;
	return q;
}

uint64_t rig_take_dirty(void)
{
	return atomic_exchange(&rig.dirty[0], 0);
}

uint64_t rig_pages(uint64_t address, uint64_t length)
{
	uint64_t pages = 0;

	for (uint64_t at = address; at < MIN(address + length, LOW_SIZE);
	     at = (at / GUEST_PAGE_SIZE + 1) * GUEST_PAGE_SIZE)
		pages |= BIT(at / GUEST_PAGE_SIZE);
	return pages;
}
