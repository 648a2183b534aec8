/*
 * A virtio device, apart from its transport.
 *
 * A device is opened on the control thread, which acquires its files and memory. It is then
 * attached to a transport and a loop. From there on the loop's thread owns it: every operation
 * but destroy() runs on that thread.
 */
#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/metrics.h"
#include "devices/virtq.h"

#define VIRTIO_QUEUES_MAX 5
#define DEVICE_ID_SIZE 128

struct virtio_ops {
	uint32_t type; /* VIRTIO_ID_* */
	bool blocks;   /* its handlers wait for the host, so it needs a thread to itself */

	/*
	 * The driver is ready, or a device that was active has been loaded; `features` is final and
	 * each of the queues is notified afterwards. Optional.
	 */
	int (*activate)(struct virtio_dev *dev, struct error *err);
	/* The guest has added to a queue, perhaps. Only while the device is active. */
	void (*notify)(struct virtio_dev *dev, struct virtq *q);
	/* The guest writes 32 bits of the configuration space, at any time. Optional. */
	void (*write_config)(struct virtio_dev *dev, uint64_t offset, uint32_t value);
	/*
	 * Completes or puts back every request that it has popped, as the VM is about to be saved.
	 * The device stays active, and each of its queues is notified later. Optional.
	 */
	void (*drain)(struct virtio_dev *dev);
	/*
	 * The machine goes on after a pause or a load. Only while the device is active. Optional.
	 */
	void (*resumed)(struct virtio_dev *dev);
	/*
	 * Undoes activate(), even one that failed: afterwards no watch or timer of the device runs
	 * and nothing touches guest memory. Optional.
	 */
	void (*reset)(struct virtio_dev *dev);
	/* Frees a device that is not active. */
	void (*destroy)(struct virtio_dev *dev);

	/* What it saves besides its queues, by offset from its `struct virtio_dev`. Optional. */
	const struct state_field *state;
	/* Checks what was loaded into those fields, before activate(). Optional. */
	int (*loaded)(struct virtio_dev *dev, struct error *err);
};

/*
 * What the transport counts for every device. A device's table of metrics, which is by offset from
 * its `struct virtio_dev`, gives these their keys.
 */
struct virtio_metrics {
	metric activate_fails;
	metric cfg_fails;   /* accesses that its configuration space does not allow */
	metric event_fails; /* see virtio_fail() */
	metric queue_events[VIRTIO_QUEUES_MAX];
};

/* The first member of each device's struct. */
struct virtio_dev {
	const struct virtio_ops *ops;
	char name[DEVICE_ID_SIZE + 16]; /* for messages: "drive rootfs" */
	uint64_t offered_features;
	const void *config; /* its configuration space, which the guest reads */
	size_t config_size;
	pthread_mutex_t config_lock; /* see virtio_set_config() */
	unsigned int queue_count;
	struct virtq queues[VIRTIO_QUEUES_MAX];

	/* Set by the transport. */
	const struct guest_mem *mem;
	struct loop *loop;
	int irq_fd;
	uint64_t features; /* negotiated */
	_Atomic uint32_t interrupt_status;
	_Atomic uint32_t config_generation;
	atomic_bool needs_reset;
	struct virtio_metrics metrics;
};

/* Sets up the common part, and offers the features of the ring. The rest must be zeroed. */
PRINTF(4, 5)
void virtio_init(struct virtio_dev *dev, const struct virtio_ops *ops, unsigned int queue_count,
		 const char *name_format, ...);

static inline bool virtio_has(const struct virtio_dev *dev, unsigned int feature)
{
	return dev->features & BIT(feature);
}

/* `cause` is VIRTIO_MMIO_INT_VRING or VIRTIO_MMIO_INT_CONFIG. */
void virtio_interrupt(struct virtio_dev *dev, uint32_t cause);

/*
 * Changes a field of the configuration space, which a vCPU may be reading, and the generation with
 * it. Only write_config() and reset() may write there directly, as the vCPUs wait for those.
 */
#define virtio_set_config(dev, field, value)               \
	do {                                               \
		pthread_mutex_lock(&(dev)->config_lock);   \
		(field) = (value);                         \
		(dev)->config_generation++;                \
		pthread_mutex_unlock(&(dev)->config_lock); \
	} while (0)

/* Tells the driver that the configuration space has changed. Any thread may. */
void virtio_config_changed(struct virtio_dev *dev);

/* The driver broke the protocol. Its queues read as empty until it resets the device. */
PRINTF(2, 3) void virtio_fail(struct virtio_dev *dev, const char *format, ...);
