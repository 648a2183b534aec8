/*
 * A split virtqueue: the one ring walker. Only the thread that owns the device calls these, between
 * the device's activation and its reset.
 *
 * A device pops requests, pushes each when it is done, and flushes once at the end of its handler.
 * The guest cannot have more than `size` requests that are not yet flushed, which bounds both the
 * requests in flight and the work of one wake-up.
 */
#pragma once

#include "base/formats/state.h"
#include "base/guest_mem.h"
#include "base/iov.h"

#define VIRTQ_SIZE_MAX 256

struct virtio_dev;

struct virtq {
	struct virtio_dev *dev;

	/* What the driver configures. Frozen while the queue is ready. */
	uint32_t size;
	uint64_t desc_address;
	uint64_t avail_address;
	uint64_t used_address;
	bool ready;

	/* Positions are kept here, and never read back from the guest. */
	uint16_t next_avail;
	uint16_t next_used;
	uint16_t flushed_used;
	uint16_t known_avail;

	const struct vring_desc *desc;
	const struct vring_avail *avail;
	struct vring_used *used;
};

/* The cursors point into `buffers`, so a request cannot be copied. */
struct virtq_request {
	uint16_t head; /* chosen by the guest and maybe not unique: only for virtq_push() */
	struct iov_cursor readable;
	struct iov_cursor writable; /* together with `readable`, at most 2^32 - 1 bytes */
	struct iovec buffers[VIRTQ_SIZE_MAX];
};

/*
 * Takes the next request off the ring. Every buffer in it lies wholly in guest RAM. A malformed
 * ring marks the device as needing a reset and reads as empty from then on. The guest is asked to
 * notify the queue only by a pop that finds it empty.
 */
MUST_CHECK bool virtq_pop(struct virtq *q, struct virtq_request *req);
/* How many more were on the ring when it was last looked at. */
static inline uint16_t virtq_backlog(const struct virtq *q)
{
	return q->known_avail - q->next_avail;
}

/* Puts back the `count` requests that were popped last. None of them has been pushed. */
void virtq_unpop(struct virtq *q, unsigned int count);
/* Completes a request, to whose buffers the device has written `written` bytes. */
void virtq_push(struct virtq *q, uint16_t head, uint32_t written);
/* Shows the guest what was pushed, and interrupts it if it asked for that. */
void virtq_flush(struct virtq *q);
/* The same for all of a device's queues, with one interrupt at most. */
void virtq_flush_all(struct virtio_dev *dev);

/* For the transport. */
void virtq_reset(struct virtq *q);
/* Checks the geometry and makes the queue ready. Otherwise returns what is wrong with it. */
MUST_CHECK const char *virtq_enable(struct virtq *q);
extern const struct state_field virtq_state[];
