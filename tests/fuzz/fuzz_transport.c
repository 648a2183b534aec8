/* The transport's registers, on a device that checks that it is called only as virtio.h says. */
#include "tests/fuzz/guest.h"

struct probe {
	struct virtio_dev dev;
	uint8_t config[12];
	bool is_active;
};

static unsigned int queue_count;
static bool fails_to_activate;

static struct probe *to_probe(struct virtio_dev *dev)
{
	return container_of(dev, struct probe, dev);
}

static int activate(struct virtio_dev *dev, struct error *error)
{
	ck_assert(!to_probe(dev)->is_active);
	ck_assert(virtio_has(dev, VIRTIO_F_VERSION_1) && !(dev->features & ~dev->offered_features));
	to_probe(dev)->is_active = true;
	return fails_to_activate ? error_set(error, "it is set to fail") : 0;
}

static void expect_active(struct virtio_dev *dev)
{
	ck_assert(to_probe(dev)->is_active);
}

static void notify(struct virtio_dev *dev, struct virtq *q)
{
	struct virtq_request req;

	expect_active(dev);
	ck_assert(q >= dev->queues && q < dev->queues + dev->queue_count);
	while (virtq_pop(q, &req))
		virtq_push(q, req.head, 0);
	virtq_flush(q);
}

static void write_config(struct virtio_dev *dev, uint64_t offset, uint32_t value)
{
	virtio_config_changed(dev);
}

static void reset(struct virtio_dev *dev)
{
	expect_active(dev);
	to_probe(dev)->is_active = false;
}

static void destroy(struct virtio_dev *dev)
{
	ck_assert(!to_probe(dev)->is_active);
	free(dev);
}

static const struct virtio_ops ops = {
	.activate = activate,
	.notify = notify,
	.write_config = write_config,
	.drain = expect_active,
	.resumed = expect_active,
	.reset = reset,
	.destroy = destroy,
};

static struct virtio_dev *open_probe(void)
{
	struct probe *probe = calloc(1, sizeof(*probe));

	ck_assert(probe);
	virtio_init(&probe->dev, &ops, queue_count, "probe");
	probe->dev.config = probe->config;
	probe->dev.config_size = sizeof(probe->config);
	return &probe->dev;
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);

	queue_count = 1 + take_u8(&settings) % VIRTIO_QUEUES_MAX;
	fails_to_activate = take_u8(&settings) & 1;
	guest_run(&(struct guest_device){ open_probe }, in);
}
