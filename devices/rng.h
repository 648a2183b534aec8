/* virtio-rng, fed by the host's random number generator. */
#pragma once

#include "devices/rate_limiter.h"
#include "devices/virtio.h"

struct rng_config {
	struct limiter_config limits;
};

/* Returns NULL after a failure. */
MUST_CHECK struct virtio_dev *rng_open(const struct rng_config *config, struct error *err);

extern const struct metric_field rng_metrics[];
