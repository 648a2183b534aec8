/*
 * Layers against a plain file, under seeded random operations. The disk is large and sparse, and is
 * used in a few windows, which straddle the edges of tables and the end of the disk.
 *
 * This program supplies its own pwrite() and kin. After each one it copies the layers as a crash
 * would have left them, opens the copy, and checks that each sector holds something that it may.
 * A kill keeps all that was written. A power cut keeps what was synced and any other sectors.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/formats/layer_copy.h"
#include "base/formats/layer_freeze.h"
#include "base/text.h"
#include "tests/unit/layer_rig.h"

#define SEEDS 2
#define STEPS 250
#define DEPTH_MAX 6
#define SECTOR BLK_SECTOR_SIZE
#define DISK_SIZE (4 * GIB + 9 * MIB + 3 * SECTOR)
#define WINDOW_SECTORS 48
#define WINDOW_SIZE (WINDOW_SECTORS * SECTOR)
#define NAME_SIZE 16

static const uint64_t windows[] = { 0, 4 * MIB - 12 * KIB, 8 * MIB - 12 * KIB, 4 * GIB - 12 * KIB,
				    DISK_SIZE - WINDOW_SIZE };

/* Each sector is filled with one number, its tag. The last here is the current one. */
static struct buf permitted[ARRAY_SIZE(windows)][WINDOW_SECTORS];

static struct model_layer {
	char name[NAME_SIZE];
	struct buf synced;
} layers[DEPTH_MAX];

static struct rig rig;
static unsigned int depth, layers_made, crashes_checked;
static uint64_t seed, last_tag;
static int plain_fd;
static bool is_watching, is_freezing;

static uint64_t below(uint64_t limit)
{
	return unit_random(&seed) % limit;
}

static bool is_durable(void)
{
	return rig.config.cache == BLK_CACHE_WRITEBACK;
}

static void fill_sector(uint64_t *words, uint64_t tag)
{
	for (size_t i = 0; i < SECTOR / sizeof(tag); i++)
		words[i] = tag;
}

/* Writes to the plain file, and lets a crash show the write from now on. */
static void model_write(size_t window, size_t sector, uint64_t tag)
{
	uint64_t words[SECTOR / sizeof(tag)];

	fill_sector(words, tag);
	buf_append(&permitted[window][sector], &tag, sizeof(tag));
	if (syscall(SYS_pwrite64, plain_fd, words, SECTOR, windows[window] + sector * SECTOR) < 0)
		ck_abort();
}

/* From now on, a crash must keep all that has been written. */
static void model_settle(void)
{
	for (size_t window = 0; window < ARRAY_SIZE(windows); window++)
		ARRAY_FOR_EACH(tags, permitted[window])
			buf_consume(tags, tags->length - sizeof(uint64_t));
}

static void read_layer(const char *name, struct buf *contents)
{
	buf_free(contents);
	ck_assert(file_read(AT_FDCWD, name, GIB, contents) == 0 || errno == ENOENT);
}

static void list_layers(char *list, size_t size, const char *prefix)
{
	list[0] = '\0';
	for (unsigned int i = 0; i < depth; i++)
		text_append(list, size, " %s%s", prefix, layers[i].name);
}

static void cut_power(struct buf *contents, const struct buf *synced)
{
	if (!synced->length || !contents->length) {
		contents->length = below(2) ? contents->length : 0;
		return;
	}
	if (below(4) == 0)
		contents->length = synced->length + below(contents->length - synced->length + 1);
	for (size_t at = 0; at + SECTOR <= contents->length; at += SECTOR) {
		if (below(2))
			continue;
		if (at + SECTOR <= synced->length)
			memcpy(contents->data + at, synced->data + at, SECTOR);
		else
			memset(contents->data + at, 0xee, SECTOR);
	}
}

static void copy_as_crashed(const struct model_layer *layer, bool loses_power)
{
	AUTO_BUF struct buf contents = { 0 };
	char name[2 * NAME_SIZE];

	read_layer(layer->name, &contents);
	if (loses_power)
		cut_power(&contents, &layer->synced);
	text_format(name, sizeof(name), "crashed-%s", layer->name);
	unlink(name);

	AUTO_CLOSE int fd = creat(name, 0600);

	ck_assert(fd_write_all(fd, contents.data, contents.length) == 0);
}

static void check_window(struct rig *crashed, size_t window, bool adopts)
{
	uint64_t words[WINDOW_SECTORS][SECTOR / sizeof(uint64_t)];

	ck_assert_int_eq(rig_run(crashed, BLK_OP_READ, windows[window], words, WINDOW_SIZE, 1), 0);
	for (size_t sector = 0; sector < WINDOW_SECTORS; sector++) {
		const struct buf *tags = &permitted[window][sector];
		const uint64_t *found = words[sector];
		bool is_permitted = false;

		for (size_t i = 0; i < tags->length / sizeof(*found); i++)
			is_permitted |= ((uint64_t *)tags->data)[i] == *found;
		if (!is_permitted || memcmp(found, found + 1, SECTOR - sizeof(*found)) != 0)
			ck_abort_msg("window %zu, sector %zu holds %ju", window, sector, *found);
		if (adopts)
			model_write(window, sector, *found);
	}
}

/* If it `adopts` the crash, the plain file is brought into line with it. */
static void check_crash(bool adopts)
{
	struct rig crashed = { .config.cache = (enum blk_cache)below(2) };
	bool loses_power = is_durable() && below(4), was_watching = is_watching;
	char list[DEPTH_MAX * 2 * NAME_SIZE];

	is_watching = false;
	for (unsigned int i = 0; i < depth; i++)
		copy_as_crashed(&layers[i], loses_power);
	list_layers(list, sizeof(list), "crashed-");
	assert_ok(rig_open(&crashed, list));
	for (size_t window = 0; window < ARRAY_SIZE(windows); window++)
		check_window(&crashed, window, adopts);
	rig_close(&crashed);
	crashes_checked++;
	is_watching = was_watching;
}

static long then_crash(long result)
{
	if (is_watching)
		check_crash(false);
	return result;
}

ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
	return then_crash(syscall(SYS_pwrite64, fd, buf, nbytes, offset));
}

ssize_t pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	return then_crash(syscall(SYS_pwritev, fd, iovec, count, offset, 0));
}

/* With an odd last tag, the host has no holes. */
int fallocate(int fd, int mode, off_t offset, off_t len)
{
	errno = EOPNOTSUPP;
	return last_tag % 2 ? -1 : (int)then_crash(syscall(SYS_fallocate, fd, mode, offset, len));
}

int fsync(int fd)
{
	return 0;
}

int fdatasync(int fildes)
{
	struct stat synced, named;

	ck_assert(fstat(fildes, &synced) == 0);
	for (unsigned int i = 0; i < depth; i++)
		if (stat(layers[i].name, &named) == 0 && named.st_ino == synced.st_ino)
			read_layer(layers[i].name, &layers[i].synced);
	return 0;
}

static void open_layers(void)
{
	char list[DEPTH_MAX * 2 * NAME_SIZE];

	list_layers(list, sizeof(list), "");
	assert_ok(rig_open(&rig, list));
	is_watching = true;
}

static void close_layers(void)
{
	is_watching = is_freezing = false;
	rig_close(&rig);
}

static const char *name_layer(void)
{
	struct model_layer *layer = &layers[depth++];

	buf_free(&layer->synced);
	text_format(layer->name, NAME_SIZE, "layer%u", layers_made++);
	return layer->name;
}

static void run(enum blk_op op, uint64_t offset, void *data, uint64_t length)
{
	ck_assert_int_eq(rig_run(&rig, op, offset, data, length, 1 + (unsigned int)below(4)), 0);
	/* The Async engine's own sync goes unseen. */
	if (op == BLK_OP_FLUSH && rig.config.engine == BLK_ENGINE_ASYNC)
		fdatasync(layer_chain_top(&rig.disk.chain)->fd);
	if (op == BLK_OP_FLUSH || !is_durable())
		model_settle();
	check_crash(false);
}

static void step_write(void)
{
	uint64_t words[WINDOW_SECTORS][SECTOR / sizeof(uint64_t)];
	size_t window = below(ARRAY_SIZE(windows)), unit = below(2) ? 8 : 1;
	size_t first = below(WINDOW_SECTORS / unit) * unit;
	size_t count = (1 + below((WINDOW_SECTORS - first) / unit)) * unit;

	for (size_t i = 0; i < count; i++) {
		fill_sector(words[i], ++last_tag);
		model_write(window, first + i, last_tag);
	}
	run(BLK_OP_WRITE, windows[window] + first * SECTOR, words, count * SECTOR);
}

/* Now and then it runs on over whole tables, into a later window. */
static void step_erase(void)
{
	static const enum blk_op ops[] = { BLK_OP_DISCARD, BLK_OP_ZERO_BY_FREEING,
					   BLK_OP_ZERO_IN_PLACE };
	size_t from = below(ARRAY_SIZE(windows));
	size_t to = below(4) ? from : from + below(ARRAY_SIZE(windows) - from);
	uint64_t a = windows[from] + (below(4) ? below(WINDOW_SECTORS) * SECTOR : 0);
	uint64_t b = windows[to] + below(WINDOW_SECTORS + 1) * SECTOR;

	for (size_t window = from; window <= to; window++) {
		for (size_t sector = 0; sector < WINDOW_SECTORS; sector++) {
			uint64_t offset = windows[window] + sector * SECTOR;

			if (offset >= MIN(a, b) && offset < MAX(a, b))
				model_write(window, sector, 0);
		}
	}
	run(ops[below(ARRAY_SIZE(ops))], MIN(a, b), NULL, MAX(a, b) - MIN(a, b));
}

static void step_read(void)
{
	uint8_t expected[WINDOW_SIZE], actual[WINDOW_SIZE];
	uint64_t first = below(WINDOW_SECTORS),
		 length = (1 + below(WINDOW_SECTORS - first)) * SECTOR;
	uint64_t offset = windows[below(ARRAY_SIZE(windows))] + first * SECTOR;

	memset(actual, 0xee, length);
	ck_assert_int_eq(rig_run(&rig, BLK_OP_READ, offset, actual, length, 3), 0);
	ck_assert_int_eq(fd_pread_all(plain_fd, expected, length, offset), length);
	ck_assert(memcmp(actual, expected, length) == 0);
}

static void step_flush(void)
{
	run(BLK_OP_FLUSH, 0, NULL, 0);
}

/* Other steps come between the two halves, as they do in a live snapshot. */
static void step_freeze(void)
{
	struct layer_chain *chain = &rig.disk.chain;

	if (!is_freezing && depth == DEPTH_MAX)
		return;
	if (!is_freezing) {
		rig_switch(&rig, name_layer());
	} else if (below(3)) {
		assert_ok(layer_freeze_sync(chain, &err));
		assert_ok(layer_freeze_seal(chain, &err));
		layer_freeze_share(chain);
	} else {
		assert_ok(layer_freeze_undo(chain, &err));
		depth--;
	}
	is_freezing = !is_freezing;
}

static void step_merge(void)
{
	unsigned int first = (unsigned int)below(depth),
		     count = 1 + (unsigned int)below(depth - first);
	const char *paths[DEPTH_MAX];

	step_flush();
	close_layers();
	for (unsigned int i = 0; i < count; i++)
		paths[i] = layers[first + i].name;
	assert_ok(layer_merge(paths, count, paths[count - 1], &err));
	for (; count > 1; count--) {
		ck_assert(unlink(layers[first].name) == 0);
		buf_free(&layers[first].synced);
		memmove(&layers[first], &layers[first + 1], (--depth - first) * sizeof(*layers));
		layers[depth].synced = (struct buf){ 0 };
	}
	read_layer(layers[first].name, &layers[first].synced);
	open_layers();
}

/* Goes on from what a crash has left. */
static void step_crash(void)
{
	char name[2 * NAME_SIZE];

	close_layers();
	check_crash(true);
	model_settle();
	for (unsigned int i = 0; i < depth; i++) {
		text_format(name, sizeof(name), "crashed-%s", layers[i].name);
		ck_assert(rename(name, layers[i].name) == 0);
		read_layer(layers[i].name, &layers[i].synced);
	}
	open_layers();
}

static void make_base(void)
{
	plain_fd = open("base", O_RDWR | O_CREAT, 0600);
	for (int file = 0; file < 2; file++) {
		ck_assert(ftruncate(plain_fd, DISK_SIZE) == 0);
		last_tag = 0;
		for (size_t window = 0; window < ARRAY_SIZE(windows); window++)
			for (size_t sector = 0; sector < WINDOW_SECTORS; sector++)
				model_write(window, sector, ++last_tag);
		if (file == 0)
			plain_fd = open("plain", O_RDWR | O_CREAT, 0600);
	}
	model_settle();
}

static void check_flattened(void)
{
	uint8_t expected[WINDOW_SIZE], actual[WINDOW_SIZE];
	const char *paths[DEPTH_MAX];

	for (unsigned int i = 0; i < depth; i++)
		paths[i] = layers[i].name;
	assert_ok(layer_flatten("base", paths, depth, "flat", &err));
	ck_assert_uint_eq(rig_file_size("flat"), DISK_SIZE);

	AUTO_CLOSE int fd = open("flat", O_RDONLY);

	ARRAY_FOR_EACH(offset, windows) {
		ck_assert_int_eq(fd_pread_all(plain_fd, expected, WINDOW_SIZE, *offset),
				 WINDOW_SIZE);
		ck_assert_int_eq(fd_pread_all(fd, actual, WINDOW_SIZE, *offset), WINDOW_SIZE);
		ck_assert(memcmp(actual, expected, WINDOW_SIZE) == 0);
	}
}

/* HUTCH_SEED moves it on to other sequences. */
TEST_EACH(test_layers_match_a_plain_file_and_survive_a_crash_after_any_write, 4 * SEEDS)
{
	static void (*const steps[])(void) = {
		step_write, step_write, step_write,  step_write,  step_write,  step_erase,
		step_erase, step_erase, step_read,   step_read,	  step_read,   step_read,
		step_flush, step_flush, step_freeze, step_freeze, step_freeze,
	};

	seed = (uint64_t)_i + 4 * SEEDS * strtoull(getenv("HUTCH_SEED") ?: "0", NULL, 10);
	rig.config.engine = (enum blk_engine)(_i % 2);
	rig.config.cache = (enum blk_cache)(_i / 2 % 2);
	make_base();
	name_layer();
	open_layers();
	/* A layer that has never been written to is a case of its own. */
	if (_i >= 4)
		step_freeze();
	for (int i = 0; i < STEPS; i++) {
		if (below(16) == 0)
			(below(2) ? step_merge : step_crash)();
		else
			steps[below(ARRAY_SIZE(steps))]();
	}
	step_flush();
	close_layers();
	check_flattened();
	ck_assert_uint_gt(crashes_checked, STEPS);
}
