/* Section 5.4 of the virtio 1.2 specification. The device has no state besides its queue. */
#include "devices/rng.h"

#include "base/random.h"

#define REQUEST_BYTES_MAX (64 * KIB)
#define CHUNK_BYTES 256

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

static void rng_notify(struct virtio_dev *dev, struct virtq *q)
{
	struct virtq_request req;

	while (virtq_pop(q, &req))
		virtq_push(q, req.head, fill(req.writable));
	virtq_flush(q);
}

static void rng_destroy(struct virtio_dev *dev)
{
	free(dev);
}

static const struct virtio_ops rng_ops = {
	.type = VIRTIO_ID_RNG,
	.notify = rng_notify,
	.destroy = rng_destroy,
};

struct virtio_dev *rng_open(struct error *err)
{
	struct virtio_dev *dev = calloc(1, sizeof(*dev));

	if (!dev) {
		error_errno(err, "cannot allocate the entropy device");
		return NULL;
	}
	virtio_init(dev, &rng_ops, 1, "entropy device");
	return dev;
}
