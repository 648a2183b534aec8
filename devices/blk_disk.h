/*
 * A drive's contents on the host. The disk decides which system calls a job takes, and an engine
 * makes them, one step after another:
 *
 *	while (blk_job_plan(disk, job))
 *		blk_job_advance(job, the result of job->step);
 *
 * So short transfers and fallbacks exist once, whichever engine runs them, and neither the engines
 * nor the virtio device know how the contents are laid out. With layers, what changes their
 * tables is done during the planning, so that jobs never race to add the same block.
 */
#pragma once

#include <sys/types.h>

#include "devices/blk.h"

#define BLK_SECTOR_SIZE 512
#define BLK_STEP_BUFFERS_MAX 256
#define BLK_SERIAL_SIZE 20

struct blk_disk {
	int fd;
	struct layer_chain chain;     /* all zeroes for a disk that has never had layers */
	uint64_t sectors;	      /* a part of one at the end is left out */
	char serial[BLK_SERIAL_SIZE]; /* padded with NULs, if it is shorter */
};

enum blk_op {
	BLK_OP_READ,
	BLK_OP_WRITE,
	BLK_OP_FLUSH,
	BLK_OP_DISCARD, /* frees the range if the host can, and otherwise does nothing */
	/* Three ways to zero a range. Each falls back on the next. */
	BLK_OP_ZERO_BY_FREEING,
	BLK_OP_ZERO_IN_PLACE,
	BLK_OP_ZERO_BY_WRITING,
};

enum blk_call {
	BLK_CALL_PREADV,
	BLK_CALL_PWRITEV,
	BLK_CALL_FDATASYNC,
	BLK_CALL_FALLOCATE,
};

/* A system call and its arguments. */
struct blk_step {
	enum blk_call call;
	unsigned int file; /* see blk_disk_fd() */
	int mode;
	uint64_t offset;
	uint64_t length;
	size_t buffer_count;
	struct iovec buffers[BLK_STEP_BUFFERS_MAX];
};

/* The range lies within the disk. It and `data` shrink as the job advances. */
struct blk_job {
	enum blk_op op;
	bool needs_sync; /* once the range is done; all that a flush consists of */
	int error;	 /* the errno that ended the job, or 0 */
	uint64_t offset;
	uint64_t length;
	struct iov_cursor data; /* `length` bytes, for a read or a write */
	struct blk_step step;
};

/* Accepts a regular file or a block device, and never waits for anything else to open. */
MUST_CHECK int blk_disk_open(struct blk_disk *disk, const struct blk_config *config,
			     struct error *err);
/* For a disk that has no chain. That of a raw disk has no layers. */
MUST_CHECK int blk_disk_open_chain(struct blk_disk *disk, const struct blk_config *config,
				   struct error *err);
void blk_disk_close(struct blk_disk *disk);

/* File 0 is the raw disk or the base, and the layers follow it. */
static inline int blk_disk_fd(const struct blk_disk *disk, unsigned int file)
{
	return file ? disk->chain.map.files[file].fd : disk->fd;
}

/* Makes it a job with nothing to do. */
void blk_job_clear(struct blk_job *job);
/* Fills in the job's next step. False when the job is over. */
MUST_CHECK bool blk_job_plan(struct blk_disk *disk, struct blk_job *job);
/* `result` is what the step's system call returned, or its errno, negated. */
void blk_job_advance(struct blk_job *job, ssize_t result);
/* What a job that has failed was doing, for messages. */
const char *blk_job_verb(const struct blk_job *job);
