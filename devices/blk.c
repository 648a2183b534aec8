/*
 * Section 5.2 of the virtio 1.2 specification. A request becomes a job for the disk, and one of two
 * engines runs it. A flush has to cover only the writes that the guest has seen complete, so jobs
 * need no order among themselves.
 */
#include "devices/blk.h"

#include <endian.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "devices/blk_device.h"
#include "devices/blk_sync.h"

#define RANGE_SECTORS_MAX (GIB / BLK_SECTOR_SIZE) /* of one discard or write-zeroes */
#define HOLE_SECTORS (4 * KIB / BLK_SECTOR_SIZE)  /* the least that a host is likely to free */
/* After this long, a pause or a reset gets its turn. */
#define TURN_NS (2 * NS_PER_MS)
/* After this long the guest sees what is done, and can refill the ring before it runs empty. */
#define HOLD_NS (30 * NS_PER_US)
#define RETRY_MS 10

static bool offers(const struct blk *blk, unsigned int feature)
{
	return blk->dev.offered_features & BIT(feature);
}

static uint8_t parse_range(struct blk *blk, struct blk_job *job, enum blk_op op, uint64_t sector,
			   uint64_t length)
{
	if (length % BLK_SECTOR_SIZE ||
	    !range_fits(sector, length / BLK_SECTOR_SIZE, blk->disk.sectors))
		return VIRTIO_BLK_S_IOERR;
	if (op != BLK_OP_READ && offers(blk, VIRTIO_BLK_F_RO))
		return VIRTIO_BLK_S_IOERR;

	job->op = op;
	job->offset = sector * BLK_SECTOR_SIZE;
	job->length = length;
	/* A driver that declines to flush is owed a cache that writes through. */
	job->needs_sync = op != BLK_OP_READ && offers(blk, VIRTIO_BLK_F_FLUSH) &&
			  !virtio_has(&blk->dev, VIRTIO_BLK_F_FLUSH);
	return VIRTIO_BLK_S_OK;
}

/* `data` is the part of the chain that goes the transfer's way, and `other` is the opposite one. */
static uint8_t parse_transfer(struct blk *blk, struct blk_job *job, enum blk_op op, uint64_t sector,
			      struct iov_cursor data, struct iov_cursor other)
{
	if (other.left)
		return VIRTIO_BLK_S_IOERR;
	job->data = data;
	return parse_range(blk, job, op, sector, data.left);
}

static uint8_t parse_erase(struct blk *blk, struct blk_job *job, enum blk_op op,
			   struct iov_cursor in)
{
	struct virtio_blk_discard_write_zeroes range;

	if (!iov_read(&in, &range, sizeof(range)) || in.left ||
	    le32toh(range.num_sectors) > RANGE_SECTORS_MAX)
		return VIRTIO_BLK_S_IOERR;

	if (op == BLK_OP_ZERO_IN_PLACE &&
	    le32toh(range.flags) == VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP)
		op = BLK_OP_ZERO_BY_FREEING;
	else if (range.flags)
		return VIRTIO_BLK_S_UNSUPP;
	return parse_range(blk, job, op, le64toh(range.sector),
			   (uint64_t)le32toh(range.num_sectors) * BLK_SECTOR_SIZE);
}

/* Sets up the request's empty job to do what is asked for, or says why not. */
static uint8_t parse(struct blk *blk, struct blk_request *req)
{
	struct iov_cursor in = req->chain.readable;
	struct iov_cursor out = iov_take(&req->chain.writable, req->chain.writable.left - 1);
	struct blk_job *job = &req->job;
	struct virtio_blk_outhdr header;

	if (!iov_read(&in, &header, sizeof(header)))
		return VIRTIO_BLK_S_IOERR;

	switch (le32toh(header.type)) {
	case VIRTIO_BLK_T_IN:
		req->tally = &blk->counts.reads;
		req->reply_size = (uint32_t)out.left;
		return parse_transfer(blk, job, BLK_OP_READ, le64toh(header.sector), out, in);
	case VIRTIO_BLK_T_OUT:
		req->tally = &blk->counts.writes;
		return parse_transfer(blk, job, BLK_OP_WRITE, le64toh(header.sector), in, out);
	case VIRTIO_BLK_T_FLUSH:
		req->tally = &blk->counts.flushes;
		job->needs_sync = true;
		return VIRTIO_BLK_S_OK;
	case VIRTIO_BLK_T_GET_ID:
		req->reply_size = sizeof(blk->disk.serial);
		return iov_write(&out, blk->disk.serial, req->reply_size) ? VIRTIO_BLK_S_OK :
									    VIRTIO_BLK_S_IOERR;
	case VIRTIO_BLK_T_DISCARD:
		return parse_erase(blk, job, BLK_OP_DISCARD, in);
	case VIRTIO_BLK_T_WRITE_ZEROES:
		return parse_erase(blk, job, BLK_OP_ZERO_IN_PLACE, in);
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

/* The one way in which a request ends. */
static void complete(struct blk *blk, struct blk_request *req, uint8_t status)
{
	uint32_t written = status == VIRTIO_BLK_S_OK ? req->reply_size : 0;

	if (iov_write(&req->chain.writable, &status, sizeof(status)))
		written += sizeof(status);
	virtq_push(&blk->dev.queues[0], req->chain.head, written);
	SLIST_INSERT_HEAD(&blk->idle, req, link);
}

static void complete_job(struct blk *blk, struct blk_job *job)
{
	struct blk_request *req = container_of(job, struct blk_request, job);

	if (job->error) {
		errno = job->error;
		log_error("%s: cannot %s: %m", blk->dev.name, blk_job_verb(job));
		metric_count(&blk->counts.invalid_reqs_count);
	} else if (req->tally) {
		metric_count(&req->tally->count);
		metric_add(&req->tally->bytes, req->bytes);
		metric_span_end(&req->tally->time, req->begun);
	}
	complete(blk, req, job->error ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
}

static void on_job_done(struct blk_uring *uring, struct blk_job *job)
{
	complete_job(container_of(uring, struct blk, uring), job);
}

static void start(struct blk *blk, struct blk_request *req, uint8_t status)
{
	SLIST_REMOVE_HEAD(&blk->idle, link);
	req->begun = metric_span_begin();
	if (status != VIRTIO_BLK_S_OK) {
		metric_count(status == VIRTIO_BLK_S_UNSUPP ? &blk->counts.invalid_reqs_count :
							     &blk->counts.execute_fails);
		complete(blk, req, status);
	} else if (blk->is_async) {
		blk_uring_start(&blk->uring, &req->job);
	} else {
		blk_sync_run(&blk->disk, &req->job);
		complete_job(blk, &req->job);
	}
}

/* Zeroing counts as the write that it stands for, and that many hosts have to make. */
static uint32_t bytes_moved(const struct blk_job *job)
{
	return job->op == BLK_OP_DISCARD ? 0 : (uint32_t)job->length;
}

/* Starts the request, or puts it back on the ring until the limiter allows it. */
static bool admit(struct blk *blk, struct virtq *q, struct blk_request *req)
{
	req->reply_size = 0;
	req->tally = NULL;
	blk_job_clear(&req->job);

	uint8_t status = parse(blk, req);

	req->bytes = status == VIRTIO_BLK_S_OK ? bytes_moved(&req->job) : 0;
	if (!limiter_allows(&blk->limiter, blk->dev.loop, req->bytes)) {
		virtq_unpop(q, 1);
		return false;
	}
	limiter_charge(&blk->limiter, req->bytes);
	metric_add(&blk->counts.remaining_reqs_count, virtq_backlog(q));
	start(blk, req, status);
	return true;
}

/* The first idle one, filled in. NULL if the guest has no request, or the pool has no room. */
static struct blk_request *next_request(struct blk *blk, struct virtq *q)
{
	if (SLIST_EMPTY(&blk->idle) && blk->pool_used < blk->pool_size) {
		SLIST_INSERT_HEAD(&blk->idle, &blk->pool[blk->pool_used], link);
		blk->pool_used++;
	}

	struct blk_request *req = SLIST_FIRST(&blk->idle);

	if (!req)
		metric_count(&blk->counts.io_engine_throttled_events);
	if (!req || !virtq_pop(q, &req->chain))
		return NULL;
	if (req->chain.writable.left == 0) {
		virtq_unpop(q, 1);
		virtio_fail(&blk->dev, "a request has no room for its status");
		return NULL;
	}
	return req;
}

static timer_handler on_next_turn;

/* False if the turn's time is up. */
static bool start_requests(struct blk *blk, struct virtq *q, uint64_t end_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), flushed_ns = now_ns;
	struct blk_request *req;

	while (now_ns <= end_ns && (req = next_request(blk, q)) && admit(blk, q, req)) {
		now_ns = clock_ns(CLOCK_MONOTONIC);
		if (now_ns - flushed_ns > HOLD_NS) {
			virtq_flush(q);
			flushed_ns = now_ns;
		}
	}
	virtq_flush(q);
	return now_ns <= end_ns;
}

/* What the host has in its cache is done by the time that it is submitted, hence the loop. */
static void take_turn(struct blk *blk)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
	bool goes_on;

	do {
		if (blk->is_async)
			blk_uring_reap(&blk->uring);
		goes_on = start_requests(blk, &blk->dev.queues[0], end_ns);
		if (!goes_on)
			timer_start(&blk->next_turn, blk->dev.loop, 0, on_next_turn);
		if (blk->is_async && !blk_uring_submit(&blk->uring))
			timer_start(&blk->next_turn, blk->dev.loop, RETRY_MS, on_next_turn);
	} while (goes_on && blk->is_async && blk_uring_can_reap(&blk->uring));
}

static void on_next_turn(struct timer *timer)
{
	take_turn(container_of(timer, struct blk, next_turn));
}

static void on_completions(struct watch *watch, uint32_t events)
{
	take_turn(container_of(watch, struct blk, completions));
}

static void on_tokens(struct rate_limiter *limiter)
{
	take_turn(container_of(limiter, struct blk, limiter));
}

static void blk_notify(struct virtio_dev *dev, struct virtq *q)
{
	uint16_t first = q->next_avail;

	take_turn(to_blk(dev));
	if (q->next_avail == first && !virtq_backlog(q))
		metric_count(&to_blk(dev)->counts.no_avail_buffer);
}

static int blk_activate(struct virtio_dev *dev, struct error *err)
{
	struct blk *blk = to_blk(dev);

	if (blk->is_async && watch_start(&blk->completions, dev->loop, blk->uring.ring.ring_fd,
					 EPOLLIN, on_completions) < 0)
		return error_errno(err, "cannot watch its io_uring");
	return 0;
}

static void blk_drain(struct virtio_dev *dev)
{
	struct blk *blk = to_blk(dev);

	timer_stop(&blk->next_turn);
	limiter_prepare_save(&blk->limiter);
	if (blk->is_async)
		blk_uring_drain(&blk->uring);
	virtq_flush(&dev->queues[0]);
}

static void blk_reset(struct virtio_dev *dev)
{
	blk_drain(dev);
	limiter_stop(&to_blk(dev)->limiter);
	watch_stop(&to_blk(dev)->completions);
}

static void blk_destroy(struct virtio_dev *dev)
{
	struct blk *blk = to_blk(dev);

	if (blk->is_async)
		blk_uring_close(&blk->uring);
	blk_disk_close(&blk->disk);
	free(blk);
}

/* What the guest has learnt of the disk. A copy of the file must pass for the original. */
static const struct state_field blk_state[] = {
	STATE_UINT(1, struct blk, config.capacity),
	STATE_BLOB(2, struct blk, disk.serial),
	STATE_STRUCT(3, struct blk, limiter, limiter_state),
	STATE_END,
};

static int blk_loaded(struct virtio_dev *dev, struct error *err)
{
	struct blk *blk = to_blk(dev);
	uint64_t saved_sectors = le64toh(blk->config.capacity);

	blk->config.capacity = htole64(blk->disk.sectors);
	if (saved_sectors > blk->disk.sectors)
		return error_set(err, "its file has shrunk from %ju sectors to %ju",
				 (uintmax_t)saved_sectors, (uintmax_t)blk->disk.sectors);
	return limiter_check_loaded(&blk->limiter, err);
}

static const struct virtio_ops blk_ops = {
	.type = VIRTIO_ID_BLOCK,
	.blocks = true, /* even the Async engine waits for the disk when it drains */
	.activate = blk_activate,
	.notify = blk_notify,
	.drain = blk_drain,
	.reset = blk_reset,
	.destroy = blk_destroy,
	.state = blk_state,
	.loaded = blk_loaded,
};

static void describe_to_guest(struct blk *blk, const struct blk_config *config)
{
	blk->dev.offered_features |= BIT(VIRTIO_BLK_F_SEG_MAX);
	if (config->cache == BLK_CACHE_WRITEBACK)
		blk->dev.offered_features |= BIT(VIRTIO_BLK_F_FLUSH);
	if (config->read_only)
		blk->dev.offered_features |= BIT(VIRTIO_BLK_F_RO);
	else
		blk->dev.offered_features |=
			BIT(VIRTIO_BLK_F_DISCARD) | BIT(VIRTIO_BLK_F_WRITE_ZEROES);

	blk->config = (struct virtio_blk_config){
		.capacity = htole64(blk->disk.sectors),
		.seg_max = htole32(VIRTQ_SIZE_MAX - 2), /* less the header and the status */
		.max_discard_sectors = htole32(RANGE_SECTORS_MAX),
		.max_discard_seg = htole32(1),
		.discard_sector_alignment = htole32(HOLE_SECTORS),
		.max_write_zeroes_sectors = htole32(RANGE_SECTORS_MAX),
		.max_write_zeroes_seg = htole32(1),
		.write_zeroes_may_unmap = 1,
	};
	blk->dev.config = &blk->config;
	blk->dev.config_size = sizeof(blk->config);
}

static int open_backend(struct blk *blk, const struct blk_config *config, struct error *err)
{
	if (blk_disk_open(&blk->disk, config, err) < 0)
		return -1;
	if (blk->is_async && blk_uring_open(&blk->uring, &blk->disk, on_job_done, err) < 0) {
		blk_disk_close(&blk->disk);
		return -1;
	}
	return 0;
}

static struct virtio_dev *open_drive(const struct blk_config *config, struct error *err)
{
	bool is_async = config->engine == BLK_ENGINE_ASYNC;
	unsigned int pool_size = is_async ? BLK_URING_JOBS_MAX : 1;
	/* Not calloc(), which might touch the pool. */
	struct blk *blk = malloc(sizeof(*blk) + pool_size * sizeof(blk->pool[0]));

	if (!blk) {
		error_errno(err, "cannot allocate drive %s", config->id);
		return NULL;
	}
	*blk = (struct blk){ .is_async = is_async, .pool_size = pool_size };
	virtio_init(&blk->dev, &blk_ops, 1, "drive %s", config->id);
	limiter_init(&blk->limiter, &config->limits, on_tokens);
	if (open_backend(blk, config, err) < 0) {
		error_prefix(err, "%s", blk->dev.name);
		free(blk);
		return NULL;
	}
	describe_to_guest(blk, config);
	return &blk->dev;
}

/* The two may have the same top layer, which opening does not change. */
struct virtio_dev *blk_open(const struct blk_config *config, const struct virtio_dev *replaced,
			    struct error *err)
{
	const struct layer_chain *old = replaced ? &to_blk(replaced)->disk.chain : NULL;

	if (!old || !old->map.depth)
		return open_drive(config, err);
	layer_file_unlock(layer_chain_top(old));

	struct virtio_dev *dev = open_drive(config, err);

	if (!dev && layer_file_lock(layer_chain_top(old), err) < 0)
		error_prefix(err, "drive %s has lost its top layer", config->id);
	return dev;
}

static void settle(void *dev)
{
	struct blk *blk = to_blk(dev);
	struct error err;

	if (layer_chain_needs_commit(&blk->disk.chain) &&
	    layer_chain_flush(&blk->disk.chain, &err) < 0)
		log_error("%s: %s", blk->dev.name, err.message);
}

void blk_settle(struct virtio_dev *dev)
{
	if (to_blk(dev)->disk.chain.access == LAYER_DURABLE)
		loop_call(dev->loop, settle, dev);
}
