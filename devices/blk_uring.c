#include "devices/blk_uring.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct io_uring_restriction restrictions[] = {
	{ .opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE },
	{ .opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV },
	{ .opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV },
	{ .opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC },
	{ .opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FALLOCATE },
	{ .opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_FILES_UPDATE },
};

/* Before 2.4, liburing's shared library lacks the wrappers for restricting and enabling a ring. */
static long ring_register(int ring_fd, unsigned int opcode, const void *items, size_t count)
{
	return syscall(SYS_io_uring_register, ring_fd, opcode, items, count);
}

/* A running monitor cannot make a new ring, so this one has a slot for every layer to come. */
static int confine(int ring_fd, const struct blk_disk *disk, struct error *err)
{
	int files[1 + LAYERS_MAX];
	struct rlimit limit = { ARRAY_SIZE(files) };

	for (unsigned int i = 0; i < ARRAY_SIZE(files); i++)
		files[i] = i <= disk->chain.map.depth ? blk_disk_fd(disk, i) : -1;
	getrlimit(RLIMIT_NOFILE, &limit);

	if (ring_register(ring_fd, IORING_REGISTER_FILES, files,
			  MIN(ARRAY_SIZE(files), limit.rlim_cur)) < 0 ||
	    ring_register(ring_fd, IORING_REGISTER_RESTRICTIONS, restrictions,
			  ARRAY_SIZE(restrictions)) < 0 ||
	    ring_register(ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0) < 0)
		return error_errno(err, "cannot restrict the Async engine's io_uring");
	return 0;
}

int blk_uring_open(struct blk_uring *uring, struct blk_disk *disk, blk_uring_handler *done,
		   struct error *err)
{
	*uring = (struct blk_uring){ .disk = disk, .done = done };
	errno = -io_uring_queue_init(BLK_URING_JOBS_MAX, &uring->ring, IORING_SETUP_R_DISABLED);
	if (errno)
		return error_errno(err, "the Async engine needs io_uring, from Linux 5.10 on");
	if (confine(uring->ring.ring_fd, disk, err) < 0) {
		blk_uring_close(uring);
		return -1;
	}
	return 0;
}

void blk_uring_close(struct blk_uring *uring)
{
	io_uring_queue_exit(&uring->ring);
}

int blk_uring_set_file(struct blk_uring *uring, unsigned int file, int fd, struct error *err)
{
	struct io_uring_files_update update = { .offset = file, .fds = (uintptr_t)&fd };

	if (ring_register(uring->ring.ring_fd, IORING_REGISTER_FILES_UPDATE, &update, 1) < 0)
		return error_errno(err, "cannot give the Async engine a new file");
	return 0;
}

static void prepare(struct io_uring_sqe *sqe, const struct blk_step *step)
{
	int slot = (int)step->file;

	switch (step->call) {
	case BLK_CALL_PREADV:
		io_uring_prep_readv(sqe, slot, step->buffers, step->buffer_count, step->offset);
		break;
	case BLK_CALL_PWRITEV:
		io_uring_prep_writev(sqe, slot, step->buffers, step->buffer_count, step->offset);
		break;
	case BLK_CALL_FDATASYNC:
		io_uring_prep_fsync(sqe, slot, IORING_FSYNC_DATASYNC);
		break;
	case BLK_CALL_FALLOCATE:
		io_uring_prep_fallocate(sqe, slot, step->mode, (off_t)step->offset,
					(off_t)step->length);
		break;
	}
	io_uring_sqe_set_flags(sqe, IOSQE_FIXED_FILE);
}

static void queue_next_step(struct blk_uring *uring, struct blk_job *job)
{
	if (!blk_job_plan(uring->disk, job)) {
		uring->running--;
		uring->done(uring, job);
		return;
	}

	/* The ring has an entry for each job, and a job takes one step at a time. */
	struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);

	prepare(sqe, &job->step);
	io_uring_sqe_set_data(sqe, job);
}

void blk_uring_start(struct blk_uring *uring, struct blk_job *job)
{
	uring->running++;
	queue_next_step(uring, job);
}

bool blk_uring_submit(struct blk_uring *uring)
{
	while (io_uring_sq_ready(&uring->ring))
		if (io_uring_submit(&uring->ring) <= 0)
			return false;
	return true;
}

void blk_uring_reap(struct blk_uring *uring)
{
	struct io_uring_cqe *cqe;

	while (io_uring_peek_cqe(&uring->ring, &cqe) == 0) {
		struct blk_job *job = io_uring_cqe_get_data(cqe);

		blk_job_advance(job, cqe->res);
		io_uring_cqe_seen(&uring->ring, cqe);
		queue_next_step(uring, job);
	}
}

void blk_uring_drain(struct blk_uring *uring)
{
	/* The kernel may still write to guest memory, so there is no giving up after a failure. */
	while (uring->running) {
		io_uring_submit_and_wait(&uring->ring, 1);
		blk_uring_reap(uring);
	}
}
