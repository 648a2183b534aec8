#include "tests/unit/layer_rig.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/fd.h"
#include "base/formats/layer_freeze.h"
#include "base/text.h"
#include "devices/blk_sync.h"

#define PIECES_MAX 8

void rig_make_base(const char *path, uint64_t size, size_t filled, uint64_t seed)
{
	AUTO_CLOSE int fd = creat(path, 0600);
	void *data = malloc(filled + 1);

	unit_fill(data, filled, seed);
	ck_assert(fd_write_all(fd, data, filled) == 0 && ftruncate(fd, (off_t)size) == 0);
	free(data);
}

void rig_copy_file(const char *from, const char *to)
{
	AUTO_BUF struct buf contents = { 0 };

	unlink(to);

	AUTO_CLOSE int fd = creat(to, 0600);

	ck_assert(file_read(AT_FDCWD, from, GIB, &contents) == 0);
	ck_assert(fd_write_all(fd, contents.data, contents.length) == 0);
}

uint64_t rig_file_size(const char *path)
{
	struct stat info;

	ck_assert(stat(path, &info) == 0);
	return (uint64_t)info.st_size;
}

static bool is_async(const struct rig *rig)
{
	return rig->config.engine == BLK_ENGINE_ASYNC;
}

static void on_done(struct blk_uring *uring, struct blk_job *job)
{
}

int rig_open(struct rig *rig, const char *layers)
{
	char *rest = strdupa(layers);

	if (!rig->config.path[0])
		text_copy(rig->config.path, sizeof(rig->config.path), "base");
	for (const char *path; (path = strsep(&rest, " "));)
		if (*path)
			text_list_add(&rig->config.layers, path);

	int result = blk_disk_open(&rig->disk, &rig->config, &err);

	buf_free(&rig->config.layers);
	if (result == 0 && is_async(rig))
		assert_ok(blk_uring_open(&rig->uring, &rig->disk, on_done, &err));
	return result;
}

void rig_close(struct rig *rig)
{
	if (is_async(rig))
		blk_uring_close(&rig->uring);
	blk_disk_close(&rig->disk);
}

int rig_run(struct rig *rig, enum blk_op op, uint64_t offset, void *data, uint64_t length,
	    unsigned int pieces)
{
	uint64_t piece = align_up(div_round_up(length, pieces), BLK_SECTOR_SIZE);
	struct iovec buffers[] = { { data, length / 3 },
				   { data ? (char *)data + length / 3 : NULL,
				     length - length / 3 } };
	struct iov_cursor all = iov_cursor(buffers, data ? ARRAY_SIZE(buffers) : 0);
	struct blk_job jobs[PIECES_MAX];
	int error = 0;

	for (struct blk_job *job = jobs; job < jobs + pieces; job++) {
		blk_job_clear(job);
		job->op = op;
		job->needs_sync = op == BLK_OP_FLUSH;
		job->offset = offset;
		job->length = MIN(piece, length);
		job->data = iov_take(&all, job->length);
		offset += job->length;
		length -= job->length;
		if (is_async(rig))
			blk_uring_start(&rig->uring, job);
		else
			blk_sync_run(&rig->disk, job);
	}
	if (is_async(rig))
		blk_uring_drain(&rig->uring);
	for (unsigned int i = 0; i < pieces; i++)
		error = error ?: jobs[i].error;
	return error;
}

void rig_write(struct rig *rig, uint64_t offset, size_t length, uint64_t seed)
{
	void *data = malloc(length);

	unit_fill(data, length, seed);
	ck_assert_int_eq(rig_run(rig, BLK_OP_WRITE, offset, data, length, 1), 0);
	free(data);
}

void rig_expect(struct rig *rig, uint64_t offset, size_t length, uint64_t seed)
{
	uint8_t *expected = calloc(2, length), *actual = expected + length;

	if (seed)
		unit_fill(expected, length, seed);
	ck_assert_int_eq(rig_run(rig, BLK_OP_READ, offset, actual, length, 1), 0);
	ck_assert_msg(!memcmp(actual, expected, length), "wrong bytes at %ju", (uintmax_t)offset);
	free(expected);
}

struct layer_pin rig_switch(struct rig *rig, const char *path)
{
	struct layer_chain *chain = &rig->disk.chain;
	struct layer_file next;
	struct layer_pin pin;

	assert_ok(layer_freeze_open(&next, path, &err));
	assert_ok(layer_freeze_prepare(chain, &next, &err));
	if (is_async(rig))
		assert_ok(blk_uring_set_file(&rig->uring, chain->map.depth + 1, next.fd, &err));
	assert_ok(layer_freeze_switch(chain, &next, &pin, &err));
	return pin;
}

struct layer_pin rig_freeze(struct rig *rig, const char *path)
{
	struct layer_pin pin = rig_switch(rig, path);

	assert_ok(layer_freeze_seal(&rig->disk.chain, &err));
	layer_freeze_share(&rig->disk.chain);
	return pin;
}
