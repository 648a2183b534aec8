/* The guest's side of a virtio device, on plain memory: what a test uses in place of Linux. */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "devices/virtio_mmio.h"
#include "tests/unit/unit.h"

#define DRIVER_RAM_SIZE (64 * MIB)

struct driver_queue {
	struct vring ring;
	uint16_t next_desc; /* descriptors are used in turn, so keep fewer than `size` in flight */
	uint16_t next_used;
};

struct driver {
	struct guest_mem mem; /* one region at address 0, with dirty tracking */
	struct loop loop;
	struct virtio_mmio mmio;
	int irq_fd;
	struct driver_queue queues[VIRTIO_QUEUES_MAX];
	uint64_t next_free;
};

struct driver_buffer {
	void *data; /* from driver_alloc() */
	uint32_t length;
	bool writable;
};

/* Attaches a device, which the driver owns from here on. */
struct driver *driver_attach(struct virtio_dev *dev);
void driver_free(struct driver *driver);

uint32_t driver_read(struct driver *driver, uint64_t offset);
void driver_write(struct driver *driver, uint64_t offset, uint32_t value);
void driver_read_config(struct driver *driver, size_t offset, void *data, size_t length);

/* Resets the device and brings it up with every feature on offer but the `declined` ones. */
void driver_start(struct driver *driver, uint64_t declined);
/* The two halves of that which come before DRIVER_OK. */
void driver_negotiate(struct driver *driver, uint64_t declined);
void driver_set_up_queue(struct driver *driver, unsigned int queue, unsigned int size);

/* Zeroed guest memory, which is never freed; and its address as the guest sees it. */
void *driver_alloc(struct driver *driver, size_t length);
uint64_t driver_address(const struct driver *driver, const void *data);

/* Makes a chain available, and returns its head. The device is not notified. */
uint16_t driver_add(struct driver *driver, unsigned int queue, const struct driver_buffer *buffers,
		    size_t count);
/* Makes available a chain whose descriptors the test wrote itself. */
void driver_publish(struct driver *driver, unsigned int queue, uint16_t head);
/* Notifies a queue, and runs the loop until it has nothing to do. */
void driver_kick(struct driver *driver, unsigned int queue);
/* Runs the loop until it has nothing to do. A device that never idles fails the test. */
void driver_settle(struct driver *driver);

/* Takes the next completion, if there is one. */
bool driver_take_used(struct driver *driver, unsigned int queue, struct vring_used_elem *used);
/* Runs the loop until there is one. */
struct vring_used_elem driver_wait_used(struct driver *driver, unsigned int queue);

bool driver_needs_reset(struct driver *driver);

/* Saves the device and destroys it, then loads the state into `fresh`, on the same memory. */
void driver_migrate(struct driver *driver, struct virtio_dev *fresh);
