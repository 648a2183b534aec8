/*
 * The Async engine. io_uring bypasses seccomp, so the ring is restricted, before it is enabled, to
 * the disk's files and the four operations that a job can need.
 */
#pragma once

#include <liburing.h>

#include "devices/blk_disk.h"

#define BLK_URING_JOBS_MAX 128

struct blk_uring;

/* Told of each job that is over. It must not call the engine. */
typedef void blk_uring_handler(struct blk_uring *uring, struct blk_job *job);

struct blk_uring {
	struct io_uring ring; /* its descriptor is readable when there is something to reap */
	struct blk_disk *disk;
	blk_uring_handler *done;
	unsigned int running;
};

MUST_CHECK int blk_uring_open(struct blk_uring *uring, struct blk_disk *disk,
			      blk_uring_handler *done, struct error *err);
/* Adds or replaces a file, or with -1 takes it away. Any thread may call it. */
MUST_CHECK int blk_uring_set_file(struct blk_uring *uring, unsigned int file, int fd,
				  struct error *err);
/* No job may be running. */
void blk_uring_close(struct blk_uring *uring);

/* Queues a job, which stays where it is until it is over. At most BLK_URING_JOBS_MAX at once. */
void blk_uring_start(struct blk_uring *uring, struct blk_job *job);
/* Hands what is queued to the kernel. False if that is short of memory: try again later. */
MUST_CHECK bool blk_uring_submit(struct blk_uring *uring);
static inline bool blk_uring_can_reap(const struct blk_uring *uring)
{
	return io_uring_cq_ready(&uring->ring);
}

/* Advances the jobs whose steps have finished, which may queue further steps. */
void blk_uring_reap(struct blk_uring *uring);
/* Returns when every job is over. */
void blk_uring_drain(struct blk_uring *uring);
