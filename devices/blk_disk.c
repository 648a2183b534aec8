#include "devices/blk_disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

/* Firecracker's: guests may know their drives by it. */
static void set_serial(struct blk_disk *disk, const struct stat *info)
{
	char text[BLK_SERIAL_SIZE + 1] = "";

	text_format(text, sizeof(text), "%ju%ju%ju", (uintmax_t)info->st_dev,
		    (uintmax_t)info->st_rdev, (uintmax_t)info->st_ino);
	memcpy(disk->serial, text, sizeof(disk->serial));
}

int blk_disk_open(struct blk_disk *disk, const char *path, bool read_only, struct error *err)
{
	int access = read_only ? O_RDONLY : O_RDWR;
	AUTO_CLOSE int fd = open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return error_errno(err, "cannot open %s", path);
	if (!S_ISREG(info.st_mode) && !S_ISBLK(info.st_mode))
		return error_set(err, "%s is neither a regular file nor a block device", path);
	/* io_uring would take O_NONBLOCK as a wish to fail rather than wait for the disk. */
	if (fcntl(fd, F_SETFL, 0) < 0)
		return error_errno(err, "cannot make %s blocking", path);

	off_t size = S_ISREG(info.st_mode) ? info.st_size : lseek(fd, 0, SEEK_END);

	if (size < 0)
		return error_errno(err, "cannot find the size of %s", path);
	if (size % BLK_SECTOR_SIZE)
		log_warn(
			"the guest will not see the last %jd bytes of %s: they are not a whole sector",
			(intmax_t)(size % BLK_SECTOR_SIZE), path);

	*disk = (struct blk_disk){ .fd = take_fd(&fd), .sectors = size / BLK_SECTOR_SIZE };
	set_serial(disk, &info);
	return 0;
}

void blk_disk_close(struct blk_disk *disk)
{
	close_fd(&disk->fd);
}

void blk_job_clear(struct blk_job *job)
{
	memset(job, 0, offsetof(struct blk_job, step));
}

static void plan_transfer(struct blk_job *job, enum blk_call call)
{
	job->step.call = call;
	job->step.buffer_count = iov_export(job->data, job->step.buffers, BLK_STEP_BUFFERS_MAX);
}

static void plan_fallocate(struct blk_job *job, int mode)
{
	job->step.call = BLK_CALL_FALLOCATE;
	job->step.mode = mode | FALLOC_FL_KEEP_SIZE;
	job->step.length = job->length;
}

static void plan_writing_zeroes(struct blk_job *job)
{
	static char zeroes[4 * KIB];
	struct blk_step *step = &job->step;
	uint64_t left = job->length;

	step->call = BLK_CALL_PWRITEV;
	for (step->buffer_count = 0; left && step->buffer_count < BLK_STEP_BUFFERS_MAX;) {
		size_t length = MIN(left, sizeof(zeroes));

		step->buffers[step->buffer_count++] = (struct iovec){ zeroes, length };
		left -= length;
	}
}

bool blk_job_plan(struct blk_job *job)
{
	if (job->error || (!job->length && !job->needs_sync))
		return false;

	job->step.offset = job->offset;
	switch (job->length ? job->op : BLK_OP_FLUSH) {
	case BLK_OP_READ:
		plan_transfer(job, BLK_CALL_PREADV);
		break;
	case BLK_OP_WRITE:
		plan_transfer(job, BLK_CALL_PWRITEV);
		break;
	case BLK_OP_FLUSH:
		job->step.call = BLK_CALL_FDATASYNC;
		break;
	case BLK_OP_DISCARD:
	case BLK_OP_ZERO_BY_FREEING:
		plan_fallocate(job, FALLOC_FL_PUNCH_HOLE);
		break;
	case BLK_OP_ZERO_IN_PLACE:
		plan_fallocate(job, FALLOC_FL_ZERO_RANGE);
		break;
	case BLK_OP_ZERO_BY_WRITING:
		plan_writing_zeroes(job);
		break;
	}
	return true;
}

static void move_on(struct blk_job *job, uint64_t length)
{
	job->offset += length;
	job->length -= length;
	iov_skip(&job->data, length);
}

static void fall_back(struct blk_job *job)
{
	if (job->op == BLK_OP_DISCARD)
		move_on(job, job->step.length);
	else
		job->op++;
}

void blk_job_advance(struct blk_job *job, ssize_t result)
{
	enum blk_call call = job->step.call;

	if (result == -EINTR)
		return;
	/* EINVAL is a block device's answer to a range that splits one of its own sectors. */
	if (call == BLK_CALL_FALLOCATE && (result == -EOPNOTSUPP || result == -EINVAL))
		fall_back(job);
	else if (result < 0)
		job->error = (int)-result;
	else if (call == BLK_CALL_FDATASYNC)
		job->needs_sync = false;
	else if (call == BLK_CALL_FALLOCATE)
		move_on(job, job->step.length);
	else if (result > 0)
		move_on(job, (uint64_t)result);
	else
		job->error = ENODATA; /* someone has cut the file short */
}

const char *blk_job_verb(const struct blk_job *job)
{
	static const char *const verbs[] = {
		[BLK_CALL_PREADV] = "read",
		[BLK_CALL_PWRITEV] = "write",
		[BLK_CALL_FDATASYNC] = "flush",
		[BLK_CALL_FALLOCATE] = "discard or zero a range",
	};

	return verbs[job->step.call];
}
