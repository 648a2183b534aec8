/* A polling driver for virtio-mmio. A device that misbehaves ends the guest through fail(). */
#pragma once

#include <linux/virtio_ids.h>
#include <linux/virtio_ring.h>

#include "tests/bare/bare.h"

#define QUEUE_SIZE 64
#define QUEUES_MAX 5
/* A request's descriptors lie side by side, so each has a fixed slot in the table. */
#define REQUEST_BUFFERS_MAX 4
#define QUEUE_SLOTS (QUEUE_SIZE / REQUEST_BUFFERS_MAX)

struct buffer {
	uint64_t address;
	uint32_t length;
	bool device_writes;
};

#define BUFFER_OUT(object) ((struct buffer){ (uintptr_t)(&(object)), sizeof(object), false })
#define BUFFER_IN(object) ((struct buffer){ (uintptr_t)(&(object)), sizeof(object), true })

struct queue {
	_Alignas(16) struct vring_desc descriptors[QUEUE_SIZE];
	struct {
		uint16_t flags, index, ring[QUEUE_SIZE], used_event;
	} available;
	struct {
		uint16_t flags, index;
		struct vring_used_elem ring[QUEUE_SIZE];
		uint16_t available_event;
	} used;

	volatile uint32_t *notify;
	uint16_t number;
	uint16_t next_used;
};

struct device {
	volatile uint32_t *registers;
	struct queue queues[QUEUES_MAX];
};

/*
 * The steps that bring a device up, in order. Of the first 32 features, those on offer are taken.
 */
volatile uint32_t *virtio_find(uint32_t id, uint64_t nth);
uint32_t virtio_negotiate(volatile uint32_t *registers, uint32_t features);
/* Returns the register that notifies the queue. */
volatile uint32_t *virtio_add_queue(volatile uint32_t *registers, uint16_t number,
				    const struct vring *ring);
void virtio_start(volatile uint32_t *registers);

/*
 * The Nth device with this id. The first call for a device brings it up, with no optional feature.
 */
struct device *virtio_device(uint32_t id, uint64_t nth, unsigned int queue_count);
/* The same, with these of the first 32 features. */
struct device *virtio_device_with(uint32_t id, uint64_t nth, unsigned int queue_count,
				  uint32_t features);
uint32_t virtio_config(const volatile uint32_t *registers, size_t offset);
void virtio_set_config(volatile uint32_t *registers, size_t offset, uint32_t value);

/* Offers a request in a slot that the device does not hold, and notifies the device. */
void queue_submit(struct queue *queue, unsigned int slot, const struct buffer *buffers,
		  unsigned int count);
/* Waits for the next completion. Returns how many bytes the device wrote. */
uint32_t queue_wait(struct queue *queue, unsigned int *slot);
/* Both, on a queue with nothing else in flight. */
uint32_t queue_call(struct queue *queue, const struct buffer *buffers, unsigned int count);
