/* Section 5.4 of the virtio 1.2 specification. */
#include "devices/rng.h"

#include "base/random.h"

#define REQUEST_BYTES_MAX (64 * KIB)
#define CHUNK_BYTES 256

struct rng {
	struct virtio_dev dev;
	struct rate_limiter limiter;
	metric entropy_bytes;
};

static struct rng *to_rng(struct virtio_dev *dev)
{
	return container_of(dev, struct rng, dev);
}

static uint32_t fill(struct iov_cursor out)
{
	uint8_t chunk[CHUNK_BYTES];
	uint32_t written = 0;

	while (out.left && written < REQUEST_BYTES_MAX) {
		size_t count = MIN(out.left, sizeof(chunk));

		random_fill(chunk, count);
		if (iov_write(&out, chunk, count))
			written += count;
	}
	return written;
}

static void serve(struct rate_limiter *limiter)
{
	struct rng *rng = container_of(limiter, struct rng, limiter);
	struct virtq *q = &rng->dev.queues[0];
	struct virtq_request req;

	while (virtq_pop(q, &req)) {
		size_t length = MIN(req.writable.left, REQUEST_BYTES_MAX);

		if (!limiter_allows(limiter, rng->dev.loop, length)) {
			virtq_unpop(q, 1);
			break;
		}
		limiter_charge(limiter, length);
		metric_add(&rng->entropy_bytes, length);
		virtq_push(q, req.head, fill(req.writable));
	}
	virtq_flush(q);
}

static void rng_notify(struct virtio_dev *dev, struct virtq *q)
{
	serve(&to_rng(dev)->limiter);
}

static void rng_drain(struct virtio_dev *dev)
{
	limiter_prepare_save(&to_rng(dev)->limiter);
}

static void rng_reset(struct virtio_dev *dev)
{
	limiter_stop(&to_rng(dev)->limiter);
}

static void rng_destroy(struct virtio_dev *dev)
{
	free(dev);
}

static const struct state_field rng_state[] = {
	STATE_STRUCT(1, struct rng, limiter, limiter_state),
	STATE_END,
};

static int rng_loaded(struct virtio_dev *dev, struct error *err)
{
	return limiter_check_loaded(&to_rng(dev)->limiter, err);
}

static const struct virtio_ops rng_ops = {
	.type = VIRTIO_ID_RNG,
	.notify = rng_notify,
	.drain = rng_drain,
	.reset = rng_reset,
	.destroy = rng_destroy,
	.state = rng_state,
	.loaded = rng_loaded,
};

const struct metric_field rng_metrics[] = {
	METRIC_COUNTER(struct rng, dev.metrics.activate_fails),
	METRIC_COUNTER_AS("entropy_event_fails", struct rng, dev.metrics.event_fails),
	METRIC_COUNTER_AS("entropy_event_count", struct rng, dev.metrics.queue_events[0]),
	METRIC_COUNTER(struct rng, entropy_bytes),
	METRIC_NEVER("host_rng_fails"),
	METRIC_COUNTER_AS("entropy_rate_limiter_throttled", struct rng, limiter.waits_begun),
	METRIC_COUNTER_AS("rate_limiter_event_count", struct rng, limiter.waits_ended),
	METRIC_END,
};

struct virtio_dev *rng_open(const struct rng_config *config, struct error *err)
{
	struct rng *rng = calloc(1, sizeof(*rng));

	if (!rng) {
		error_errno(err, "cannot allocate the entropy device");
		return NULL;
	}
	virtio_init(&rng->dev, &rng_ops, 1, "entropy device");
	limiter_init(&rng->limiter, &config->limits, serve);
	return &rng->dev;
}
