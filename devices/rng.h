/* virtio-rng, fed by the host's random number generator. */
#pragma once

#include "devices/virtio.h"

/* Returns NULL after a failure. */
MUST_CHECK struct virtio_dev *rng_open(struct error *err);
