/*
 * Section 5.10 of the virtio 1.2 specification: the queues, and what a restore does to them.
 *
 * Connections cannot be saved, so a restored guest is told that its own are gone, by the event
 * TRANSPORT_RESET. Linux handles that apart from its receive queue, and would also close any new
 * connection that got in first. So it is sent nothing until it has acknowledged the event, which it
 * does by giving the event's buffer back.
 */
#include "devices/vsock.h"

#include <endian.h>
#include <sys/mman.h>

#include "devices/vsock_mux.h"

enum {
	QUEUE_RX,
	QUEUE_TX,
	QUEUE_EVENT,
	QUEUE_COUNT
};

struct vsock {
	struct virtio_dev dev;
	struct virtio_vsock_config config;
	bool owes_reset;
	/* While an event is unacknowledged: how many buffers its queue had before. Otherwise 0. */
	uint32_t awaited_buffers;
	struct vsock_mux mux;
};

static struct vsock *to_vsock(const struct virtio_dev *dev)
{
	return container_of((struct virtio_dev *)dev, struct vsock, dev);
}

/* This also asks the guest to notify the queue when it adds one more. */
static uint32_t count_buffers(struct virtq *q)
{
	struct virtq_request req;
	uint32_t count = 0;

	while (virtq_pop(q, &req))
		count++;
	virtq_unpop(q, count);
	return count;
}

/* A driver that takes no events learns of each lost connection from its RST. */
static void announce_reset(struct vsock *vsock, struct virtq *q)
{
	struct virtio_vsock_event event = { .id = htole32(VIRTIO_VSOCK_EVENT_TRANSPORT_RESET) };
	struct virtq_request req;

	vsock->owes_reset = false;
	vsock->awaited_buffers = count_buffers(q);
	if (!vsock->awaited_buffers || !virtq_pop(q, &req))
		return;
	if (!iov_write(&req.writable, &event, sizeof(event))) {
		virtq_unpop(q, 1);
		virtio_fail(&vsock->dev, "an event buffer has only %zu bytes", req.writable.left);
		return;
	}
	virtq_push(q, req.head, sizeof(event));
	virtq_flush(q);
}

static void follow_reset(struct vsock *vsock)
{
	struct virtq *q = &vsock->dev.queues[QUEUE_EVENT];

	if (vsock->owes_reset)
		announce_reset(vsock, q);
	if (count_buffers(q) >= vsock->awaited_buffers)
		vsock->awaited_buffers = 0;
	vsock->mux.held = vsock->awaited_buffers;
}

static void take_packets(struct vsock *vsock)
{
	struct virtq *q = &vsock->dev.queues[QUEUE_TX];
	struct virtq_request req;
	struct vsock_packet packet;

	while (vsock_mux_can_take_packet(&vsock->mux) && virtq_pop(q, &req)) {
		if (vsock_packet_parse(&vsock->dev, &req.readable, &packet))
			vsock_mux_take_packet(&vsock->mux, &packet, req.readable);
		virtq_push(q, req.head, 0);
	}
}

/* Progress on any queue can unblock the others, so all are served whichever was notified. */
static void vsock_notify(struct virtio_dev *dev, struct virtq *q)
{
	struct vsock *vsock = to_vsock(dev);

	if (vsock->mux.held)
		follow_reset(vsock);
	if (!vsock_mux_can_take_packet(&vsock->mux))
		vsock_mux_deliver(&vsock->mux);
	take_packets(vsock);
	vsock_mux_deliver(&vsock->mux);
}

static int vsock_activate(struct virtio_dev *dev, struct error *err)
{
	return vsock_mux_start(&to_vsock(dev)->mux, dev->loop, err);
}

static void vsock_drain(struct virtio_dev *dev)
{
	vsock_mux_prepare_save(&to_vsock(dev)->mux);
}

static void vsock_reset(struct virtio_dev *dev)
{
	struct vsock *vsock = to_vsock(dev);

	vsock_mux_stop(&vsock->mux);
	vsock->mux.held = false;
	vsock->owes_reset = false;
	vsock->awaited_buffers = 0;
}

static void vsock_destroy(struct virtio_dev *dev)
{
	vsock_mux_destroy(&to_vsock(dev)->mux);
	munmap(dev, sizeof(struct vsock));
}

static const struct state_field vsock_state[] = {
	STATE_UINT(1, struct vsock, awaited_buffers),
	STATE_STRUCT(2, struct vsock, mux, vsock_mux_state),
	STATE_END,
};

static int vsock_loaded(struct virtio_dev *dev, struct error *err)
{
	struct vsock *vsock = to_vsock(dev);
	const struct virtq *events = &dev->queues[QUEUE_EVENT];

	if (vsock->awaited_buffers > (events->ready ? events->size : 0))
		return error_set(err, "it waits for more event buffers than its queue holds");
	/* An event that is still unacknowledged serves again: no connection has opened since. */
	vsock->owes_reset = events->ready && !vsock->awaited_buffers;
	vsock->mux.held = vsock->owes_reset || vsock->awaited_buffers;
	vsock_mux_loaded(&vsock->mux);
	return 0;
}

static const struct virtio_ops vsock_ops = {
	.type = VIRTIO_ID_VSOCK,
	.activate = vsock_activate,
	.notify = vsock_notify,
	.drain = vsock_drain,
	.reset = vsock_reset,
	.destroy = vsock_destroy,
	.state = vsock_state,
	.loaded = vsock_loaded,
};

const struct metric_field vsock_metrics[] = {
	METRIC_COUNTER(struct vsock, dev.metrics.activate_fails),
	METRIC_COUNTER(struct vsock, dev.metrics.cfg_fails),
	METRIC_NEVER("rx_queue_event_fails"),
	METRIC_COUNTER_AS("tx_queue_event_fails", struct vsock, dev.metrics.event_fails),
	METRIC_NEVER("ev_queue_event_fails"),
	METRIC_COUNTER(struct vsock, mux.counts.muxer_event_fails),
	METRIC_COUNTER(struct vsock, mux.counts.conn_event_fails),
	METRIC_COUNTER_AS("rx_queue_event_count", struct vsock, dev.metrics.queue_events[QUEUE_RX]),
	METRIC_COUNTER_AS("tx_queue_event_count", struct vsock, dev.metrics.queue_events[QUEUE_TX]),
	METRIC_COUNTER(struct vsock, mux.counts.rx_bytes_count),
	METRIC_COUNTER(struct vsock, mux.counts.tx_bytes_count),
	METRIC_COUNTER(struct vsock, mux.counts.rx_packets_count),
	METRIC_COUNTER(struct vsock, mux.counts.tx_packets_count),
	METRIC_COUNTER(struct vsock, mux.counts.conns_added),
	METRIC_COUNTER(struct vsock, mux.counts.conns_killed),
	METRIC_COUNTER(struct vsock, mux.counts.conns_removed),
	METRIC_NEVER("killq_resync"),
	METRIC_COUNTER(struct vsock, mux.counts.tx_flush_fails),
	METRIC_COUNTER(struct vsock, mux.counts.tx_write_fails),
	METRIC_COUNTER(struct vsock, mux.counts.rx_read_fails),
	METRIC_END,
};

bool vsock_listens_at(const struct virtio_dev *dev, const char *path)
{
	return vsock_mux_listens_at(&to_vsock(dev)->mux, path);
}

struct virtio_dev *vsock_open(const struct vsock_config *config, const struct virtio_dev *replaced,
			      struct error *err)
{
	/* Most of it is tables that stay empty, and calloc() would touch them all. */
	struct vsock *vsock = mmap(NULL, sizeof(*vsock), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct vsock_mux *old = replaced ? &to_vsock(replaced)->mux : NULL;

	if (vsock == MAP_FAILED) {
		error_errno(err, "vsock: cannot allocate the device");
		return NULL;
	}
	if (vsock_mux_init(&vsock->mux, &vsock->dev.queues[QUEUE_RX], config->uds_path,
			   old && vsock_mux_listens_at(old, config->uds_path) ? old : NULL,
			   err) < 0) {
		error_prefix(err, "vsock");
		munmap(vsock, sizeof(*vsock));
		return NULL;
	}
	virtio_init(&vsock->dev, &vsock_ops, QUEUE_COUNT, "vsock");
	vsock->config.guest_cid = htole64(config->guest_cid);
	vsock->dev.config = &vsock->config;
	vsock->dev.config_size = sizeof(vsock->config);
	return &vsock->dev;
}
