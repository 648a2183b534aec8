#include "devices/blk_sync.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static ssize_t make_call(int fd, const struct blk_step *step)
{
	const struct iovec *vec = step->buffers;
	int count = (int)step->buffer_count;
	off_t offset = (off_t)step->offset;

	/* Taking in a list costs the kernel a tenth of a small transfer. */
	switch (step->call) {
	case BLK_CALL_PREADV:
		return count == 1 ? pread(fd, vec->iov_base, vec->iov_len, offset) :
				    preadv(fd, vec, count, offset);
	case BLK_CALL_PWRITEV:
		return count == 1 ? pwrite(fd, vec->iov_base, vec->iov_len, offset) :
				    pwritev(fd, vec, count, offset);
	case BLK_CALL_FALLOCATE:
		return fallocate(fd, step->mode, offset, (off_t)step->length);
	default:
		return fdatasync(fd);
	}
}

void blk_sync_run(struct blk_disk *disk, struct blk_job *job)
{
	while (blk_job_plan(disk, job)) {
		ssize_t result = make_call(blk_disk_fd(disk, job->step.file), &job->step);

		blk_job_advance(job, result < 0 ? -errno : result);
	}
}
