/*
 * The virtio-mmio transport, version 2: the only code that decodes a driver's selectors and
 * offsets. Its registers belong to the vCPUs, under a lock; it hands activation and reset to the
 * device's own thread, and waits for them.
 */
#pragma once

#include "devices/io.h"
#include "devices/virtio.h"

#define VIRTIO_MMIO_SIZE 0x1000

struct virtio_kick {
	struct watch watch;
	struct virtio_mmio *mmio;
	int fd; /* an eventfd: signalling it notifies the queue with the same index */
};

struct virtio_mmio {
	struct io_device io;
	struct virtio_dev *dev;
	struct virtio_kick kicks[VIRTIO_QUEUES_MAX];
	bool active; /* belongs to the device's thread */

	pthread_mutex_t lock;
	uint32_t status;
	uint32_t device_features_select;
	uint32_t driver_features_select;
	uint32_t queue_select;
};

/* Attaches a device. `irq_fd` is an eventfd that interrupts the guest; the caller keeps it. */
MUST_CHECK int virtio_mmio_init(struct virtio_mmio *mmio, struct virtio_dev *dev,
				const struct guest_mem *mem, struct loop *loop, int irq_fd,
				struct error *err);
/* Resets and detaches the device, which can then be attached again or destroyed. */
void virtio_mmio_destroy(struct virtio_mmio *mmio);

/* With the vCPUs stopped: drains the device, and appends its state and the transport's. */
void virtio_mmio_save(struct virtio_mmio *mmio, struct buf *out);
/* The first step of that alone: no request is in flight afterwards. */
void virtio_mmio_drain(struct virtio_mmio *mmio);
/* Into a device that was just attached. State that no driver could have caused is refused. */
MUST_CHECK int virtio_mmio_load(struct virtio_mmio *mmio, struct state_reader in,
				struct error *err);
/* After a save or a load: notifies each queue, and repeats an interrupt that is pending. */
void virtio_mmio_resume(struct virtio_mmio *mmio);
/* The machine is about to run again. */
void virtio_mmio_unpaused(struct virtio_mmio *mmio);
