#include "devices/blk_disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

static char zeroes[4 * KIB];

/* Firecracker's: guests may know their drives by it. */
static void set_serial(struct blk_disk *disk, const struct stat *info)
{
	char text[BLK_SERIAL_SIZE + 1] = "";

	text_format(text, sizeof(text), "%ju%ju%ju", (uintmax_t)info->st_dev,
		    (uintmax_t)info->st_rdev, (uintmax_t)info->st_ino);
	memcpy(disk->serial, text, sizeof(disk->serial));
}

static int open_file(struct blk_disk *disk, const char *path, bool read_only, struct error *err)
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

int blk_disk_open_chain(struct blk_disk *disk, const struct blk_config *config, struct error *err)
{
	const char *paths[LAYERS_MAX];
	struct layer_chain_config chain = { .base_path = config->path,
					    .paths = paths,
					    .pin = config->pin };

	TEXT_LIST_FOR_EACH(path, &config->layers) {
		if (chain.count == LAYERS_MAX)
			return error_set(err, "a disk can have at most %d layers", LAYERS_MAX);
		paths[chain.count++] = path;
	}
	if (!config->read_only)
		chain.access = config->cache == BLK_CACHE_WRITEBACK ? LAYER_DURABLE : LAYER_UNSAFE;
	chain.base_fd = fcntl(disk->fd, F_DUPFD_CLOEXEC, 0);
	if (chain.base_fd < 0)
		return error_errno(err, "cannot open %s", config->path);
	return layer_chain_open(&disk->chain, &chain, err);
}

int blk_disk_open(struct blk_disk *disk, const struct blk_config *config, struct error *err)
{
	bool is_raw = !config->layers.length && !config->pin.id.file;

	if (open_file(disk, config->path, config->read_only || !is_raw, err) < 0)
		return -1;
	if (is_raw || blk_disk_open_chain(disk, config, err) == 0)
		return 0;
	blk_disk_close(disk);
	return -1;
}

void blk_disk_close(struct blk_disk *disk)
{
	if (disk->chain.map.files)
		layer_chain_close(&disk->chain);
	close_fd(&disk->fd);
}

void blk_job_clear(struct blk_job *job)
{
	memset(job, 0, offsetof(struct blk_job, step));
}

static void plan_transfer(struct blk_job *job, enum blk_call call)
{
	struct iov_cursor data = job->data;

	data.left = job->step.length;
	job->step.call = call;
	job->step.buffer_count = iov_export(data, job->step.buffers, BLK_STEP_BUFFERS_MAX);
}

static void plan_fallocate(struct blk_job *job, int mode)
{
	job->step.call = BLK_CALL_FALLOCATE;
	job->step.mode = mode | FALLOC_FL_KEEP_SIZE;
}

static void plan_writing_zeroes(struct blk_job *job)
{
	struct blk_step *step = &job->step;
	uint64_t left = step->length;

	step->call = BLK_CALL_PWRITEV;
	for (step->buffer_count = 0; left && step->buffer_count < BLK_STEP_BUFFERS_MAX;) {
		size_t length = MIN(left, sizeof(zeroes));

		step->buffers[step->buffer_count++] = (struct iovec){ zeroes, length };
		left -= length;
	}
}

static void plan_call(struct blk_job *job)
{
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
}

static void move_on(struct blk_job *job, uint64_t length)
{
	job->offset += length;
	job->length -= length;
	iov_skip(&job->data, length);
}

/*
 * Each of these three does the start of the job, and returns 1; or leaves a call to be made on an
 * extent, and returns 0.
 */

static int read_layers(struct layer_chain *chain, struct blk_job *job, struct layer_extent *extent,
		       struct error *err)
{
	if (layer_map_find(&chain->map, job->offset, job->length, extent, err) < 0)
		return -1;
	if (!extent->is_zeroes)
		return 0;

	struct iov_cursor data = job->data;

	data.left = extent->length;
	while (data.left && iov_write(&data, zeroes, MIN(data.left, sizeof(zeroes))))
		continue;
	move_on(job, extent->length);
	return 1;
}

static int write_layers(struct layer_chain *chain, struct blk_job *job, struct layer_extent *extent,
			struct error *err)
{
	const struct iov_cursor *data = job->op == BLK_OP_WRITE ? &job->data : NULL;
	int64_t done = layer_chain_write(chain, job->offset, job->length, data, extent, err);

	/* So that a discard has one meaning, whichever layer holds the block. */
	if (job->op == BLK_OP_DISCARD)
		job->op = BLK_OP_ZERO_BY_FREEING;
	if (done <= 0)
		return (int)done;
	move_on(job, (uint64_t)done);
	return 1;
}

static int flush_layers(struct layer_chain *chain, struct blk_job *job, struct layer_extent *extent,
			struct error *err)
{
	extent->file = chain->map.depth;
	if (!layer_chain_needs_commit(chain))
		return 0;
	job->needs_sync = false;
	return layer_chain_flush(chain, err) < 0 ? -1 : 1;
}

/* False if no call is left to be made for the start of the job. */
static bool locate(struct layer_chain *chain, struct blk_job *job, struct layer_extent *extent)
{
	struct error err;
	int result;

	if (!job->length)
		result = flush_layers(chain, job, extent, &err);
	else if (job->op == BLK_OP_READ)
		result = read_layers(chain, job, extent, &err);
	else
		result = write_layers(chain, job, extent, &err);
	if (result < 0) {
		log_error("%s", err.message);
		job->error = err.code ?: EIO;
	}
	return result == 0;
}

bool blk_job_plan(struct blk_disk *disk, struct blk_job *job)
{
	while (!job->error && (job->length || job->needs_sync)) {
		struct layer_extent extent = { .offset = job->offset, .length = job->length };
		bool is_found = !disk->chain.map.depth || locate(&disk->chain, job, &extent);

		job->step.file = extent.file;
		job->step.offset = extent.offset;
		job->step.length = extent.length;
		if (is_found) {
			plan_call(job);
			return true;
		}
	}
	return false;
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
	if (!job->length)
		return "flush";
	if (job->op == BLK_OP_READ)
		return "read";
	return job->op == BLK_OP_WRITE ? "write" : "discard or zero a range";
}
