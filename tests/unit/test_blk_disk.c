/* How jobs take what a host may answer, and what the Async engine's ring refuses to do. */
#include <fcntl.h>

#include "base/fd.h"
#include "devices/blk_uring.h"
#include "tests/unit/unit.h"

static struct blk_disk raw;
static struct blk_job job;

static void expect_fallocate(int mode, ssize_t result)
{
	ck_assert(blk_job_plan(&raw, &job));
	ck_assert(job.step.call == BLK_CALL_FALLOCATE);
	ck_assert_int_eq(job.step.mode, mode | FALLOC_FL_KEEP_SIZE);
	blk_job_advance(&job, result);
}

static void expect_end(int error)
{
	ck_assert(!blk_job_plan(&raw, &job));
	ck_assert_int_eq(job.error, error);
}

TEST_EACH(test_job_goes_on_where_a_short_or_interrupted_transfer_stopped, 2)
{
	char text[] = "abcdefghij", byte;
	struct iovec buffers[] = { { text, 3 }, { text + 3, 7 } };

	job = (struct blk_job){ .op = _i ? BLK_OP_WRITE : BLK_OP_READ,
				.offset = 100,
				.length = 10,
				.data = iov_cursor(buffers, 2) };
	for (int done = 0; done < 10; done += 2) {
		ck_assert(blk_job_plan(&raw, &job));
		blk_job_advance(&job, -EINTR);
		ck_assert(blk_job_plan(&raw, &job));
		struct iov_cursor rest = iov_cursor(job.step.buffers, job.step.buffer_count);

		ck_assert(job.step.call == (_i ? BLK_CALL_PWRITEV : BLK_CALL_PREADV));
		ck_assert_uint_eq(job.step.offset, 100 + done);
		ck_assert_uint_eq(rest.left, 10 - done);
		ck_assert(iov_read(&rest, &byte, 1) && byte == text[done]);
		blk_job_advance(&job, 2);
	}
	expect_end(0);
}

TEST_EACH(test_job_zeroes_by_writing_where_nothing_else_works, 2)
{
	int refusal = _i ? -EINVAL : -EOPNOTSUPP;
	uint64_t offset = 512, end = 3 * MIB;

	job = (struct blk_job){ .op = BLK_OP_ZERO_BY_FREEING, .offset = 512, .length = end - 512 };
	expect_fallocate(FALLOC_FL_PUNCH_HOLE, refusal);
	expect_fallocate(FALLOC_FL_ZERO_RANGE, refusal);
	while (blk_job_plan(&raw, &job)) {
		size_t length = iov_cursor(job.step.buffers, job.step.buffer_count).left;

		ck_assert(job.step.call == BLK_CALL_PWRITEV && job.step.offset == offset);
		blk_job_advance(&job, (ssize_t)length);
		offset += length;
	}
	ck_assert(offset == end && !job.error);
}

TEST(test_job_discard_succeeds_where_the_host_has_no_holes)
{
	job = (struct blk_job){ .op = BLK_OP_DISCARD, .length = MIB };
	expect_fallocate(FALLOC_FL_PUNCH_HOLE, -EOPNOTSUPP);
	expect_end(0);
}

TEST(test_job_ends_when_the_host_is_full)
{
	job = (struct blk_job){ .op = BLK_OP_ZERO_IN_PLACE, .length = MIB, .needs_sync = true };
	expect_fallocate(FALLOC_FL_ZERO_RANGE, -ENOSPC);
	expect_end(ENOSPC);
}

TEST(test_job_syncs_after_its_range)
{
	job = (struct blk_job){ .op = BLK_OP_ZERO_IN_PLACE, .length = MIB, .needs_sync = true };
	expect_fallocate(FALLOC_FL_ZERO_RANGE, 0);
	ck_assert(blk_job_plan(&raw, &job) && job.step.call == BLK_CALL_FDATASYNC);
	blk_job_advance(&job, 0);
	expect_end(0);
}

static int run_entry(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;

	ck_assert(io_uring_submit(ring) == 1 && io_uring_wait_cqe(ring, &cqe) == 0);
	int result = cqe->res;

	io_uring_cqe_seen(ring, cqe);
	return result;
}

static int sync_file(struct io_uring *ring, int file, unsigned int flags)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

	io_uring_prep_fsync(sqe, file, 0);
	io_uring_sqe_set_flags(sqe, flags);
	return run_entry(ring);
}

TEST(test_uring_is_confined_to_its_slots_and_operations)
{
	struct blk_disk disk = { .fd = open("disk", O_RDWR | O_CREAT, 0600) };
	struct blk_uring uring;
	struct io_uring *ring = &uring.ring;

	assert_ok(blk_uring_open(&uring, &disk, NULL, &err));
	ck_assert_int_eq(sync_file(ring, 0, IOSQE_FIXED_FILE), 0);
	ck_assert_int_eq(sync_file(ring, disk.fd, 0), -EACCES);
	ck_assert_int_eq(io_uring_unregister_files(ring), -EACCES);

	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

	io_uring_prep_fadvise(sqe, 0, 0, 0, POSIX_FADV_NORMAL);
	io_uring_sqe_set_flags(sqe, IOSQE_FIXED_FILE);
	ck_assert_int_eq(run_entry(ring), -EACCES);

	ck_assert_int_eq(sync_file(ring, 1, IOSQE_FIXED_FILE), -EBADF);
	ck_assert_int_eq(io_uring_register_files_update(ring, 1, &disk.fd, 1), 1);
	ck_assert_int_eq(sync_file(ring, 1, IOSQE_FIXED_FILE), 0);
	blk_uring_close(&uring);
}
