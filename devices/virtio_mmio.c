/* Section 4.2.2 of the virtio 1.2 specification. */
#include "devices/virtio_mmio.h"

#include <endian.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#include "base/checked.h"
#include "base/fd.h"

#define MAGIC 0x74726976 /* "virt" */
#define VERSION 2

/* The steps by which a driver brings a device up. Each status includes the one before it. */
enum {
	STATUS_ACKNOWLEDGED = VIRTIO_CONFIG_S_ACKNOWLEDGE,
	STATUS_NEGOTIATING = STATUS_ACKNOWLEDGED | VIRTIO_CONFIG_S_DRIVER,
	STATUS_CONFIGURING = STATUS_NEGOTIATING | VIRTIO_CONFIG_S_FEATURES_OK,
	STATUS_RUNNING = STATUS_CONFIGURING | VIRTIO_CONFIG_S_DRIVER_OK,
};

static void kick_all(struct virtio_mmio *mmio)
{
	for (unsigned int i = 0; i < mmio->dev->queue_count; i++)
		event_signal(mmio->kicks[i].fd);
}

/* Each signal of an eventfd is an edge, so it is never read: its count would last for centuries. */
static void on_kick(struct watch *watch, uint32_t events)
{
	struct virtio_kick *kick = container_of(watch, struct virtio_kick, watch);
	struct virtio_mmio *mmio = kick->mmio;
	struct virtio_dev *dev = mmio->dev;

	if (!mmio->active)
		return;
	metric_count(&dev->metrics.queue_events[kick - mmio->kicks]);
	dev->ops->notify(dev, &dev->queues[kick - mmio->kicks]);
}

/* This and the next three run on the device's thread. */
static void activate_device(void *arg)
{
	struct virtio_mmio *mmio = arg;
	struct virtio_dev *dev = mmio->dev;
	struct error err;

	if (dev->ops->activate && dev->ops->activate(dev, &err) < 0) {
		if (dev->ops->reset)
			dev->ops->reset(dev);
		metric_count(&dev->metrics.activate_fails);
		virtio_fail(dev, "%s", err.message);
		return;
	}
	mmio->active = true;
	kick_all(mmio);
}

static void deactivate_device(void *arg)
{
	struct virtio_mmio *mmio = arg;

	if (mmio->active && mmio->dev->ops->reset)
		mmio->dev->ops->reset(mmio->dev);
	mmio->active = false;
}

static void drain_device(void *arg)
{
	struct virtio_mmio *mmio = arg;

	if (mmio->active && mmio->dev->ops->drain)
		mmio->dev->ops->drain(mmio->dev);
}

static void tell_device_of_resume(void *arg)
{
	struct virtio_mmio *mmio = arg;

	if (mmio->active)
		mmio->dev->ops->resumed(mmio->dev);
}

static void reset(struct virtio_mmio *mmio)
{
	struct virtio_dev *dev = mmio->dev;

	if (mmio->status & VIRTIO_CONFIG_S_DRIVER_OK)
		loop_call(dev->loop, deactivate_device, mmio);
	mmio->status = 0;
	mmio->device_features_select = 0;
	mmio->driver_features_select = 0;
	mmio->queue_select = 0;
	dev->features = 0;
	dev->interrupt_status = 0;
	dev->needs_reset = false;
	for (unsigned int i = 0; i < dev->queue_count; i++)
		virtq_reset(&dev->queues[i]);
}

static bool features_are_acceptable(const struct virtio_dev *dev)
{
	return virtio_has(dev, VIRTIO_F_VERSION_1) && !(dev->features & ~dev->offered_features);
}

static bool is_step(uint32_t status)
{
	return status == 0 || status == STATUS_ACKNOWLEDGED || status == STATUS_NEGOTIATING ||
	       status == STATUS_CONFIGURING || status == STATUS_RUNNING;
}

static void write_status(struct virtio_mmio *mmio, uint32_t value)
{
	/* Drivers write back what they read, and NEEDS_RESET is not theirs to set. */
	uint32_t status = value & ~VIRTIO_CONFIG_S_NEEDS_RESET;
	uint32_t added = status & ~mmio->status;

	if (value == 0) {
		reset(mmio);
	} else if (status & VIRTIO_CONFIG_S_FAILED) {
		mmio->status |= VIRTIO_CONFIG_S_FAILED;
	} else if (!is_step(status) || (mmio->status & ~status) ||
		   (added & VIRTIO_CONFIG_S_DRIVER_OK && added != VIRTIO_CONFIG_S_DRIVER_OK)) {
		virtio_fail(mmio->dev, "status %#x cannot follow %#x", value, mmio->status);
	} else if (added & VIRTIO_CONFIG_S_FEATURES_OK && !features_are_acceptable(mmio->dev)) {
		/* The driver learns of the refusal by reading the status back. */
		log_warn("%s: the driver asks for features %#jx", mmio->dev->name,
			 (uintmax_t)mmio->dev->features);
	} else {
		mmio->status = status;
		if (added & VIRTIO_CONFIG_S_DRIVER_OK)
			loop_call(mmio->dev->loop, activate_device, mmio);
	}
}

static struct virtq *selected_queue(struct virtio_mmio *mmio)
{
	struct virtio_dev *dev = mmio->dev;

	return mmio->queue_select < dev->queue_count ? &dev->queues[mmio->queue_select] : NULL;
}

static void set_half(uint64_t *whole, bool high, uint32_t half)
{
	*whole = high ? (uint32_t)*whole | (uint64_t)half << 32 : (*whole >> 32 << 32) | half;
}

static void write_queue_register(struct virtio_mmio *mmio, uint64_t offset, uint32_t value)
{
	struct virtq *q = selected_queue(mmio);
	const char *fault;

	/* Linux clears QueueReady on its way out, after a reset or after giving the device up. */
	if (q && offset == VIRTIO_MMIO_QUEUE_READY && value == 0 &&
	    !(mmio->status & VIRTIO_CONFIG_S_DRIVER_OK)) {
		q->ready = false;
		return;
	}
	if (!q || q->ready || mmio->status != STATUS_CONFIGURING) {
		virtio_fail(mmio->dev, "queue %u cannot be configured now", mmio->queue_select);
		return;
	}

	switch (offset) {
	case VIRTIO_MMIO_QUEUE_NUM:
		q->size = value;
		break;
	case VIRTIO_MMIO_QUEUE_DESC_LOW:
	case VIRTIO_MMIO_QUEUE_DESC_HIGH:
		set_half(&q->desc_address, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
		break;
	case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
	case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
		set_half(&q->avail_address, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
		break;
	case VIRTIO_MMIO_QUEUE_USED_LOW:
	case VIRTIO_MMIO_QUEUE_USED_HIGH:
		set_half(&q->used_address, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
		break;
	default:
		fault = virtq_enable(q);
		if (fault)
			virtio_fail(mmio->dev, "queue %u: %s", mmio->queue_select, fault);
	}
}

static void write_register(struct virtio_mmio *mmio, uint64_t offset, uint32_t value)
{
	struct virtio_dev *dev = mmio->dev;

	switch (offset) {
	case VIRTIO_MMIO_STATUS:
		write_status(mmio, value);
		break;
	case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
		mmio->device_features_select = value;
		break;
	case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
		mmio->driver_features_select = value;
		break;
	case VIRTIO_MMIO_DRIVER_FEATURES:
		if (mmio->status != STATUS_NEGOTIATING)
			virtio_fail(dev, "features cannot be negotiated now");
		else if (mmio->driver_features_select < 2)
			set_half(&dev->features, mmio->driver_features_select, value);
		break;
	case VIRTIO_MMIO_QUEUE_SEL:
		mmio->queue_select = value;
		break;
	case VIRTIO_MMIO_QUEUE_NUM:
	case VIRTIO_MMIO_QUEUE_READY:
	case VIRTIO_MMIO_QUEUE_DESC_LOW:
	case VIRTIO_MMIO_QUEUE_DESC_HIGH:
	case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
	case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
	case VIRTIO_MMIO_QUEUE_USED_LOW:
	case VIRTIO_MMIO_QUEUE_USED_HIGH:
		write_queue_register(mmio, offset, value);
		break;
	case VIRTIO_MMIO_QUEUE_NOTIFY:
		/* Under KVM, a valid notification signals the eventfd without coming here. */
		if (value < dev->queue_count)
			event_signal(mmio->kicks[value].fd);
		break;
	case VIRTIO_MMIO_INTERRUPT_ACK:
		dev->interrupt_status &= ~value;
		break;
	default:
		log_debug("%s: a write to %#jx is ignored", dev->name, (uintmax_t)offset);
	}
}

static uint32_t read_register(struct virtio_mmio *mmio, uint64_t offset)
{
	struct virtio_dev *dev = mmio->dev;
	struct virtq *q = selected_queue(mmio);

	switch (offset) {
	case VIRTIO_MMIO_MAGIC_VALUE:
		return MAGIC;
	case VIRTIO_MMIO_VERSION:
		return VERSION;
	case VIRTIO_MMIO_DEVICE_ID:
		return dev->ops->type;
	case VIRTIO_MMIO_DEVICE_FEATURES:
		if (mmio->device_features_select >= 2)
			return 0;
		return (uint32_t)(dev->offered_features >> (32 * mmio->device_features_select));
	case VIRTIO_MMIO_QUEUE_NUM_MAX:
		return q ? VIRTQ_SIZE_MAX : 0;
	case VIRTIO_MMIO_QUEUE_READY:
		return q && q->ready;
	case VIRTIO_MMIO_INTERRUPT_STATUS:
		return dev->interrupt_status;
	case VIRTIO_MMIO_STATUS:
		return mmio->status | (dev->needs_reset ? VIRTIO_CONFIG_S_NEEDS_RESET : 0);
	case VIRTIO_MMIO_CONFIG_GENERATION:
		return dev->config_generation;
	case VIRTIO_MMIO_SHM_LEN_LOW:
	case VIRTIO_MMIO_SHM_LEN_HIGH:
		return UINT32_MAX; /* there is no such region */
	default:
		return 0;
	}
}

static uint64_t read_config(struct virtio_dev *dev, uint64_t offset, unsigned int size)
{
	uint64_t value = 0;

	if (!range_fits(offset, size, dev->config_size)) {
		metric_count(&dev->metrics.cfg_fails);
		return 0;
	}
	pthread_mutex_lock(&dev->config_lock);
	memcpy(&value, (const char *)dev->config + offset, size);
	pthread_mutex_unlock(&dev->config_lock);
	return le64toh(value);
}

struct config_write {
	struct virtio_dev *dev;
	uint64_t offset;
	uint32_t value;
};

static void write_config(void *arg)
{
	const struct config_write *write = arg;

	write->dev->ops->write_config(write->dev, write->offset, write->value);
}

static uint64_t mmio_read(struct io_device *io, uint64_t offset, unsigned int size)
{
	struct virtio_mmio *mmio = container_of(io, struct virtio_mmio, io);
	uint64_t value = 0;

	pthread_mutex_lock(&mmio->lock);
	if (offset >= VIRTIO_MMIO_CONFIG)
		value = read_config(mmio->dev, offset - VIRTIO_MMIO_CONFIG, size);
	else if (size == sizeof(uint32_t))
		value = read_register(mmio, offset);
	pthread_mutex_unlock(&mmio->lock);
	return value;
}

static void mmio_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	struct virtio_mmio *mmio = container_of(io, struct virtio_mmio, io);
	struct virtio_dev *dev = mmio->dev;
	struct config_write write = { dev, offset - VIRTIO_MMIO_CONFIG, (uint32_t)value };
	bool is_word = size == sizeof(uint32_t);

	pthread_mutex_lock(&mmio->lock);
	if (offset >= VIRTIO_MMIO_CONFIG && is_word && dev->ops->write_config)
		loop_call(dev->loop, write_config, &write);
	else if (offset >= VIRTIO_MMIO_CONFIG)
		metric_count(&dev->metrics.cfg_fails);
	else if (is_word)
		write_register(mmio, offset, (uint32_t)value);
	pthread_mutex_unlock(&mmio->lock);
}

static void close_kicks(void *arg)
{
	struct virtio_mmio *mmio = arg;

	ARRAY_FOR_EACH(kick, mmio->kicks) {
		watch_stop(&kick->watch);
		close_fd(&kick->fd);
	}
}

int virtio_mmio_init(struct virtio_mmio *mmio, struct virtio_dev *dev, const struct guest_mem *mem,
		     struct loop *loop, int irq_fd, struct error *err)
{
	*mmio = (struct virtio_mmio){
		.io = { .read = mmio_read, .write = mmio_write },
		.dev = dev,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	dev->mem = mem;
	dev->loop = loop;
	dev->irq_fd = irq_fd;
	reset(mmio);

	ARRAY_FOR_EACH(kick, mmio->kicks)
		*kick = (struct virtio_kick){ .mmio = mmio, .fd = -1 };
	for (struct virtio_kick *kick = mmio->kicks; kick < mmio->kicks + dev->queue_count;
	     kick++) {
		kick->fd = event_open();
		if (kick->fd < 0 ||
		    watch_start(&kick->watch, loop, kick->fd, EPOLLIN | EPOLLET, on_kick) < 0) {
			error_errno(err, "%s: cannot create a queue's event", dev->name);
			loop_call(loop, close_kicks, mmio);
			return -1;
		}
	}
	return 0;
}

void virtio_mmio_destroy(struct virtio_mmio *mmio)
{
	reset(mmio);
	loop_call(mmio->dev->loop, close_kicks, mmio);
}

void virtio_mmio_resume(struct virtio_mmio *mmio)
{
	kick_all(mmio);
	if (mmio->dev->interrupt_status)
		event_signal(mmio->dev->irq_fd);
}

void virtio_mmio_unpaused(struct virtio_mmio *mmio)
{
	if (mmio->dev->ops->resumed)
		loop_call(mmio->dev->loop, tell_device_of_resume, mmio);
}

/* A device's state is three records, in this order. */
enum {
	RECORD_TRANSPORT = 1,
	RECORD_COMMON,
	RECORD_DEVICE
};

static const struct state_field transport_state[] = {
	STATE_UINT(1, struct virtio_mmio, status),
	STATE_UINT(2, struct virtio_mmio, device_features_select),
	STATE_UINT(3, struct virtio_mmio, driver_features_select),
	STATE_UINT(4, struct virtio_mmio, queue_select),
	STATE_END,
};

static const struct state_field common_state[] = {
	STATE_UINT(1, struct virtio_dev, features),
	STATE_UINT(2, struct virtio_dev, interrupt_status),
	STATE_BOOL(3, struct virtio_dev, needs_reset),
	STATE_ARRAY(4, struct virtio_dev, queues, queue_count, virtq_state),
	STATE_END,
};

static const struct state_field *device_state(const struct virtio_dev *dev)
{
	static const struct state_field none[] = { STATE_END };

	return dev->ops->state ?: none;
}

void virtio_mmio_drain(struct virtio_mmio *mmio)
{
	loop_call(mmio->dev->loop, drain_device, mmio);
}

void virtio_mmio_save(struct virtio_mmio *mmio, struct buf *out)
{
	virtio_mmio_drain(mmio);
	state_save_record(out, RECORD_TRANSPORT, transport_state, mmio);
	state_save_record(out, RECORD_COMMON, common_state, mmio->dev);
	state_save_record(out, RECORD_DEVICE, device_state(mmio->dev), mmio->dev);
}

/* Returns what is wrong with it, or NULL. */
static const char *check_loaded_queue(struct virtq *q, uint32_t status)
{
	bool has_run = q->ready && status & VIRTIO_CONFIG_S_DRIVER_OK;

	if (!has_run && (q->next_avail || q->next_used))
		return "it has never run, and yet has a position";
	if (!q->ready)
		return NULL;
	return status & VIRTIO_CONFIG_S_FEATURES_OK ? virtq_enable(q) : "it is ready too early";
}

static int check_loaded(struct virtio_mmio *mmio, struct error *err)
{
	struct virtio_dev *dev = mmio->dev;
	bool negotiated = mmio->status & VIRTIO_CONFIG_S_FEATURES_OK;

	if (!is_step(mmio->status & ~VIRTIO_CONFIG_S_FAILED))
		return error_set(err, "status %#x is not a step of the set-up", mmio->status);
	if (negotiated && !features_are_acceptable(dev))
		return error_set(err, "features %#jx are not among the %#jx on offer",
				 (uintmax_t)dev->features, (uintmax_t)dev->offered_features);
	if (dev->interrupt_status & ~(VIRTIO_MMIO_INT_VRING | VIRTIO_MMIO_INT_CONFIG))
		return error_set(err, "the interrupt status has unknown bits");

	for (unsigned int i = 0; i < dev->queue_count; i++) {
		const char *fault = check_loaded_queue(&dev->queues[i], mmio->status);

		if (fault)
			return error_set(err, "queue %u: %s", i, fault);
	}
	return dev->ops->loaded ? dev->ops->loaded(dev, err) : 0;
}

static int load(struct virtio_mmio *mmio, struct state_reader in, struct error *err)
{
	struct virtio_dev *dev = mmio->dev;
	unsigned int queue_count = dev->queue_count;

	if (state_load_record(&in, RECORD_TRANSPORT, transport_state, mmio, err) < 0)
		return -1;

	int result = state_load_record(&in, RECORD_COMMON, common_state, dev, err);
	unsigned int saved_count = dev->queue_count;

	dev->queue_count = queue_count;
	if (result < 0 || state_load_record(&in, RECORD_DEVICE, device_state(dev), dev, err) < 0)
		return -1;
	if (saved_count != queue_count)
		return error_set(err, "%u queues were saved, of %u", saved_count, queue_count);
	if (in.left)
		return error_set(err, "unknown records follow its state");
	return check_loaded(mmio, err);
}

int virtio_mmio_load(struct virtio_mmio *mmio, struct state_reader in, struct error *err)
{
	if (load(mmio, in, err) < 0) {
		reset(mmio);
		return error_prefix(err, "%s", mmio->dev->name);
	}
	if (mmio->status & VIRTIO_CONFIG_S_DRIVER_OK)
		loop_call(mmio->dev->loop, activate_device, mmio);
	return 0;
}
