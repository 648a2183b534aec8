#include "devices/virtio.h"

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"

void virtio_init(struct virtio_dev *dev, const struct virtio_ops *ops, unsigned int queue_count,
		 const char *name_format, ...)
{
	va_list args;

	dev->ops = ops;
	dev->offered_features = BIT(VIRTIO_F_VERSION_1) | BIT(VIRTIO_RING_F_EVENT_IDX) |
				BIT(VIRTIO_RING_F_INDIRECT_DESC);
	pthread_mutex_init(&dev->config_lock, NULL);
	dev->queue_count = queue_count;
	for (unsigned int i = 0; i < queue_count; i++)
		dev->queues[i].dev = dev;

	va_start(args, name_format);
	vsnprintf(dev->name, sizeof(dev->name), name_format, args);
	va_end(args);
}

void virtio_interrupt(struct virtio_dev *dev, uint32_t cause)
{
	dev->interrupt_status |= cause;
	event_signal(dev->irq_fd);
}

void virtio_config_changed(struct virtio_dev *dev)
{
	virtio_interrupt(dev, VIRTIO_MMIO_INT_CONFIG);
}

void virtio_fail(struct virtio_dev *dev, const char *format, ...)
{
	char cause[256];
	va_list args;

	if (atomic_exchange(&dev->needs_reset, true))
		return;
	metric_count(&dev->metrics.event_fails);
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	log_warn("%s needs a reset: %s", dev->name, cause);
	virtio_interrupt(dev, VIRTIO_MMIO_INT_CONFIG);
}
