#include "tests/bare/virtio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#define DEVICES_MAX 32
#define MAGIC 0x74726976
#define STATUS_FOUND (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER)
#define STATUS_AGREED (STATUS_FOUND | VIRTIO_CONFIG_S_FEATURES_OK)

#define REGISTER(name) registers[VIRTIO_MMIO_##name / sizeof(uint32_t)]

volatile uint32_t *virtio_find(uint32_t id, uint64_t nth)
{
	volatile uint32_t *registers;

	for (unsigned int i = 0; (registers = arch_virtio_window(i)); i++)
		if (REGISTER(DEVICE_ID) == id && nth-- == 0)
			return registers;
	fail("no such device");
}

uint32_t virtio_negotiate(volatile uint32_t *registers, uint32_t features)
{
	if (REGISTER(MAGIC_VALUE) != MAGIC || REGISTER(VERSION) != 2)
		fail("a device is not virtio-mmio version 2");
	REGISTER(STATUS) = 0;
	REGISTER(STATUS) = VIRTIO_CONFIG_S_ACKNOWLEDGE;
	REGISTER(STATUS) = STATUS_FOUND;
	REGISTER(DEVICE_FEATURES_SEL) = 0;
	features &= REGISTER(DEVICE_FEATURES);
	REGISTER(DRIVER_FEATURES_SEL) = 0;
	REGISTER(DRIVER_FEATURES) = features;
	REGISTER(DRIVER_FEATURES_SEL) = VIRTIO_F_VERSION_1 / 32;
	REGISTER(DRIVER_FEATURES) = BIT(VIRTIO_F_VERSION_1 % 32);
	REGISTER(STATUS) = STATUS_AGREED;
	return features;
}

/* The guest lies below 4 GiB, so the upper half of each address stays zero. */
volatile uint32_t *virtio_add_queue(volatile uint32_t *registers, uint16_t number,
				    const struct vring *ring)
{
	REGISTER(QUEUE_SEL) = number;
	if (REGISTER(QUEUE_NUM_MAX) < ring->num)
		fail("a queue is missing or too small");
	REGISTER(QUEUE_NUM) = ring->num;
	REGISTER(QUEUE_DESC_LOW) = (uint32_t)(uintptr_t)ring->desc;
	REGISTER(QUEUE_AVAIL_LOW) = (uint32_t)(uintptr_t)ring->avail;
	REGISTER(QUEUE_USED_LOW) = (uint32_t)(uintptr_t)ring->used;
	REGISTER(QUEUE_READY) = 1;
	return &REGISTER(QUEUE_NOTIFY);
}

void virtio_start(volatile uint32_t *registers)
{
	REGISTER(STATUS) = STATUS_AGREED | VIRTIO_CONFIG_S_DRIVER_OK;
	if (REGISTER(STATUS) != (STATUS_AGREED | VIRTIO_CONFIG_S_DRIVER_OK))
		fail("a device did not start");
}

static void start_device(struct device *device, unsigned int queue_count, uint32_t features)
{
	if (virtio_negotiate(device->registers, features) != features)
		fail("a device lacks a feature");
	for (unsigned int i = 0; i < queue_count; i++) {
		struct queue *queue = &device->queues[i];
		struct vring ring = { QUEUE_SIZE, queue->descriptors, (void *)&queue->available,
				      (void *)&queue->used };

		queue->number = (uint16_t)i;
		queue->available.flags = VRING_AVAIL_F_NO_INTERRUPT;
		queue->notify = virtio_add_queue(device->registers, queue->number, &ring);
	}
	virtio_start(device->registers);
}

struct device *virtio_device_with(uint32_t id, uint64_t nth, unsigned int queue_count,
				  uint32_t features)
{
	static struct device devices[DEVICES_MAX];
	volatile uint32_t *registers = virtio_find(id, nth);

	ARRAY_FOR_EACH(device, devices) {
		if (!device->registers) {
			device->registers = registers;
			start_device(device, queue_count, features);
		}
		if (device->registers == registers)
			return device;
	}
	fail("there are too many devices");
}

struct device *virtio_device(uint32_t id, uint64_t nth, unsigned int queue_count)
{
	return virtio_device_with(id, nth, queue_count, 0);
}

void virtio_set_config(volatile uint32_t *registers, size_t offset, uint32_t value)
{
	registers[(VIRTIO_MMIO_CONFIG + offset) / sizeof(uint32_t)] = value;
}

uint32_t virtio_config(const volatile uint32_t *registers, size_t offset)
{
	return registers[(VIRTIO_MMIO_CONFIG + offset) / sizeof(uint32_t)];
}

void queue_submit(struct queue *queue, unsigned int slot, const struct buffer *buffers,
		  unsigned int count)
{
	uint16_t head = (uint16_t)(slot * REQUEST_BUFFERS_MAX), index = queue->available.index;

	for (unsigned int i = 0; i < count; i++)
		queue->descriptors[head + i] = (struct vring_desc){
			.addr = buffers[i].address,
			.len = buffers[i].length,
			.flags = (buffers[i].device_writes ? VRING_DESC_F_WRITE : 0) |
				 (i + 1 < count ? VRING_DESC_F_NEXT : 0),
			.next = (uint16_t)(head + i + 1),
		};
	queue->available.ring[index % QUEUE_SIZE] = head;
	__atomic_store_n(&queue->available.index, index + 1, __ATOMIC_SEQ_CST);
	*queue->notify = queue->number;
}

uint32_t queue_wait(struct queue *queue, unsigned int *slot)
{
	while (__atomic_load_n(&queue->used.index, __ATOMIC_ACQUIRE) == queue->next_used)
		;

	struct vring_used_elem used = queue->used.ring[queue->next_used++ % QUEUE_SIZE];

	if (used.id >= QUEUE_SIZE || used.id % REQUEST_BUFFERS_MAX)
		fail("a device completed a request that was never made");
	*slot = used.id / REQUEST_BUFFERS_MAX;
	return used.len;
}

uint32_t queue_call(struct queue *queue, const struct buffer *buffers, unsigned int count)
{
	unsigned int slot;

	queue_submit(queue, 0, buffers, count);
	return queue_wait(queue, &slot);
}
