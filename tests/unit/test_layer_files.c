/* Which files make a chain, what is refused and in what words, and what a chain costs. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/crc32.h"
#include "base/fd.h"
#include "base/formats/layer_copy.h"
#include "base/formats/layer_freeze.h"
#include "base/text.h"
#include "devices/blk_device.h"
#include "tests/unit/driver.h"
#include "tests/unit/layer_rig.h"

#define BLOCK LAYER_BLOCK_SIZE
#define BASE_SEED 100
#define HEADER(member) offsetof(struct layer_header, member)
#define PATHS(...) (const char *[]){ __VA_ARGS__ }, ARRAY_SIZE(((const char *[]){ __VA_ARGS__ }))

static struct rig rig;
static struct layer_pin pins[3];

/* Durability is test_layer_model's subject, and here would only take time. */
int fsync(int fd)
{
	return 0;
}

int fdatasync(int fildes)
{
	return 0;
}

/* Layers a, b and c are frozen and d is not. Block 1 of the disk is in a, 2 in b, and so on. */
static void make_chain(void)
{
	rig_make_base("base", 64 * MIB, BLOCK, BASE_SEED);
	assert_ok(rig_open(&rig, "a"));
	for (unsigned int i = 1; i <= 4; i++) {
		rig_write(&rig, i * BLOCK, BLOCK, i);
		if (i == 2)
			rig_copy_file("b", "early-b");
		if (i < 4)
			pins[i - 1] = rig_freeze(&rig, (char[]){ (char)('a' + i), '\0' });
	}
	rig_close(&rig);
}

static void expect_chain(const char *layers, unsigned int blocks)
{
	assert_ok(rig_open(&rig, layers));
	rig_expect(&rig, 0, BLOCK, BASE_SEED);
	for (unsigned int i = 1; i <= 4; i++)
		rig_expect(&rig, i * BLOCK, BLOCK, i <= blocks ? i : 0);
	rig_close(&rig);
}

static void poke(const char *path, uint64_t offset, uint32_t value)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY);

	assert_ok(fd_pwrite_all(fd, &value, sizeof(value), offset));
}

static void mend_checksum(const char *path)
{
	AUTO_BUF struct buf contents = { 0 };

	assert_ok(file_read(AT_FDCWD, path, MIB, &contents));
	poke(path, 508, crc32_update(0, contents.data, 508));
}

static const struct {
	const char *layers, *cause;
} wrong_chains[] = {
	{ "b a c d", "out of order: a, of generation 1, cannot lie on b" },
	{ "a a new", "out of order" },
	{ "a c d", "missing between a and c: generation 2" },
	{ "b c d", "missing between base and b" },
	{ "other b c d", "b was not made from other, which belongs to another chain" },
	{ "a early-b c d", "early-b is a copy from before it was frozen" },
	{ "a b c", "c is frozen" },
	{ "a absent new", "cannot open layer absent: No such file" },
	{ "a b c d d", "d is in use" },
	{ "a base", "base is not a layer" },
	{ ". new", ". is not a regular file" },
	{ "fifo new", "fifo is not a regular file" },
};

TEST_EACH(test_wrong_chain_is_refused_by_name_and_leaves_no_file, ARRAY_SIZE(wrong_chains))
{
	make_chain();
	assert_ok(mkfifo("fifo", 0600));
	assert_ok(rig_open(&rig, "other"));
	rig_close(&rig);
	assert_refused(rig_open(&rig, wrong_chains[_i].layers), wrong_chains[_i].cause);
	ck_assert(access("new", F_OK) < 0);
	expect_chain("a b c d", 4);
}

TEST_EACH(test_changed_base_is_refused, 3)
{
	make_chain();
	poke("base", (uint64_t[]){ 1024, 64 * MIB - 4, 64 * MIB }[_i], 1);
	assert_refused(rig_open(&rig, "a b c d"), "a was not made from the base base");
}

TEST(test_lower_layer_is_refused_once_written_to_but_not_once_opened)
{
	make_chain();
	expect_chain("a b c d e", 4);
	expect_chain("a b c d", 4);
	expect_chain("a b c d e", 4);
	assert_ok(rig_open(&rig, "a b c d"));
	rig_write(&rig, 4 * BLOCK, 512, 9);
	rig_close(&rig);
	assert_refused(rig_open(&rig, "a b c d e"), "d has been written to since e was made");
}

TEST(test_top_layer_is_locked_and_frozen_ones_are_shared)
{
	struct rig other = { 0 };

	make_chain();
	assert_ok(rig_open(&rig, "a b c d"));
	assert_refused(rig_open(&other, "a b c d"), "d is in use");
	assert_refused(rig_open(&other, "a b c d new"), "d is in use as a top layer");
	assert_refused(layer_merge(PATHS("c", "d"), "out", &err), "d is in use as a top layer");
	rig_freeze(&rig, "e");
	assert_ok(rig_open(&other, "a b c d new"));
	rig_close(&other);
	rig_close(&rig);
}

TEST(test_pin_takes_only_its_own_layers_under_an_unused_top)
{
	make_chain();
	rig.config.pin = pins[1];
	assert_refused(rig_open(&rig, ""), "needs its layers");
	assert_refused(rig_open(&rig, "a new"), "the snapshot was not made from a");
	assert_refused(rig_open(&rig, "a b c new"), "the snapshot was not made from c");
	assert_refused(rig_open(&rig, "a early-b"), "a copy from before it was frozen");
	expect_chain("a b new", 2);
	expect_chain("a b new", 2);
	rig.config.pin = pins[2];
	assert_refused(rig_open(&rig, "a b c d"), "d has been written to since the snapshot");
	assert_ok(layer_merge(PATHS("a", "b", "c"), "abc", &err));
	expect_chain("abc newer", 3);
}

TEST(test_copied_moved_and_merged_layers_stay_legal)
{
	make_chain();
	rig_copy_file("a", "copy");
	assert_ok(rename("d", "moved"));
	assert_ok(layer_merge(PATHS("b", "c"), "bc", &err));
	expect_chain("copy bc moved", 4);
	expect_chain("a b c moved", 4);
	assert_refused(rig_open(&rig, "a b bc moved"), "out of order");
	assert_refused(layer_merge(PATHS("a", "c"), "out", &err), "missing between a and c");
	assert_refused(layer_merge(PATHS("a", "b"), "a", &err), "a exists already");
	assert_refused(layer_flatten("base", PATHS("a"), "base", &err), "base exists already");
}

/* Layer b has its header, its root, two more tables and a block of data. */
static const struct {
	uint64_t offset;
	uint32_t value;
	bool is_mended;
	const char *cause;
} damages[] = {
	{ 0, 0, true, "b is not a layer" },
	{ HEADER(disk_size), 1, false, "b is damaged: its header fails its checksum" },
	{ HEADER(version), 2, true, "b has format version 2" },
	{ HEADER(flags), 1 << 9, true, "b is damaged: its header is impossible" },
	{ HEADER(disk_size) + 4, UINT32_MAX, true, "its header is impossible" },
	{ HEADER(disk_size), 512, true, "not the size" },
	{ HEADER(first), 0, true, "its header is impossible" },
	{ HEADER(blocks), 6, true, "b is truncated" },
	{ 1 * BLOCK, 1, false, "the table in block 1 is impossible" },
	{ 2 * BLOCK, 2, false, "the table in block 2 is impossible" },
	{ 3 * BLOCK, 5, false, "the table in block 3 is impossible" },
};

TEST_EACH(test_damaged_layer_is_refused_by_name, ARRAY_SIZE(damages))
{
	make_chain();
	poke("b", damages[_i].offset, damages[_i].value);
	if (damages[_i].is_mended)
		mend_checksum("b");
	assert_refused(layer_flatten("base", PATHS("a", "b"), "out", &err), damages[_i].cause);
	ck_assert(access("out", F_OK) < 0 && access("out.partial", F_OK) < 0);
}

TEST(test_small_layer_cannot_stand_for_much_by_sharing_blocks)
{
	make_chain();
	for (unsigned int i = 0; i < LAYER_TABLE_ENTRIES; i++)
		poke("b", 3 * BLOCK + 4 * i, 4);
	assert_refused(layer_merge(PATHS("b"), "out", &err), "b is damaged");
}

TEST(test_damaged_table_fails_only_its_part_of_the_disk)
{
	make_chain();
	poke("b", 3 * BLOCK, 5);
	assert_ok(rig_open(&rig, "a b c d"));
	for (int i = 0; i < 10; i++)
		ck_assert_int_eq(rig_run(&rig, BLK_OP_READ, 0, (char[512]){ 0 }, 512, 1), EIO);
	rig_write(&rig, 32 * MIB, BLOCK, 7);
	rig_expect(&rig, 32 * MIB, BLOCK, 7);
	rig_close(&rig);
}

TEST(test_random_damage_is_refused_or_harmless)
{
	uint64_t seed = 1;
	char data[8 * BLOCK] = "";

	make_chain();
	rig_copy_file("d", "whole");
	for (int i = 0; i < 500; i++) {
		uint64_t block = unit_random(&seed) % 4,
			 word = unit_random(&seed) % (block ? 6 : 18);

		rig_copy_file("whole", "d");
		poke("d", block * BLOCK + 4 * word,
		     (uint32_t)unit_random(&seed) & (LAYER_ZEROES | 7));
		mend_checksum("d");
		if (rig_open(&rig, "a b c d") < 0)
			continue;
		for (enum blk_op op = BLK_OP_READ; op <= BLK_OP_ZERO_BY_WRITING; op++)
			rig_run(&rig, op, 512, data, op == BLK_OP_FLUSH ? 0 : sizeof(data), 1);
		rig_close(&rig);
	}
	expect_chain("a b c new", 3);
}

/* The limit falls in turn on a table, on data, and in the middle of each. */
TEST_EACH(test_full_host_fails_the_write_and_loses_nothing, 16)
{
	struct rlimit limit = { 5 * BLOCK + (unsigned int)_i / 2 * BLOCK / 2, RLIM_INFINITY };
	char data[3 * BLOCK] = "";

	rig.config.cache = (enum blk_cache)(_i % 2);
	rig_make_base("base", 64 * MIB, BLOCK, BASE_SEED);
	assert_ok(rig_open(&rig, "top"));
	rig_write(&rig, BLOCK, BLOCK, 1);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);

	int error = rig_run(&rig, BLK_OP_WRITE, 8 * MIB, data, sizeof(data), 1);
	int flush_error = rig_run(&rig, BLK_OP_FLUSH, 0, NULL, 0, 1);

	assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
	ck_assert(error == EFBIG && flush_error == 0);
	rig_close(&rig);
	expect_chain("top", 1);
	assert_ok(rig_open(&rig, "top"));
	rig_write(&rig, 8 * MIB, sizeof(data), 2);
	rig_expect(&rig, 8 * MIB, sizeof(data), 2);
	rig_close(&rig);
}

TEST(test_top_layer_that_does_not_fit_is_left_empty)
{
	rig_make_base("base", 64 * MIB, BLOCK, BASE_SEED);
	rig_make_base("top", 0, 0, 0);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ BLOCK, RLIM_INFINITY });

	int result = rig_open(&rig, "top");

	assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
	assert_refused(result, "cannot write top: File too large");
	expect_chain("top", 0);
}

TEST_EACH(test_unflushed_write_is_kept_only_if_the_machine_ends_in_order, 2)
{
	struct blk_config config = { .id = "d", .cache = BLK_CACHE_WRITEBACK, .path = "base" };
	struct layer_extent in_place;
	uint8_t block[BLOCK];
	struct iov_cursor data = iov_cursor(&(struct iovec){ block, BLOCK }, 1);

	rig_make_base("base", 64 * MIB, BLOCK, BASE_SEED);
	text_list_add(&config.layers, "top");
	unit_fill(block, BLOCK, 1);

	struct virtio_dev *dev = blk_open(&config, NULL, &err);
	struct driver *driver = driver_attach(dev);

	assert_ok(
		layer_chain_write(&to_blk(dev)->disk.chain, BLOCK, BLOCK, &data, &in_place, &err));
	if (_i)
		blk_settle(dev);
	driver_free(driver);
	buf_free(&config.layers);
	expect_chain("top", (unsigned int)_i);
}

static uint64_t space_used(const char *path)
{
	struct stat info;

	assert_ok(stat(path, &info));
	return (uint64_t)info.st_blocks * 512;
}

TEST(test_discard_frees_space_and_writing_again_reuses_the_blocks)
{
	rig_make_base("base", 1024 * GIB, BLOCK, BASE_SEED);
	assert_ok(rig_open(&rig, "top"));
	for (int round = 1; round < 4; round++) {
		rig_write(&rig, 0, 8 * MIB, round);
		ck_assert_int_eq(rig_run(&rig, BLK_OP_DISCARD, 0, NULL, 1024 * GIB, 1), 0);
		rig_expect(&rig, 0, 8 * MIB, 0);
		ck_assert_uint_le(rig_file_size("top"), 8 * MIB + 5 * BLOCK);
		ck_assert_uint_le(space_used("top"), 64 * KIB);
	}
	rig_close(&rig);
	assert_ok(layer_merge(PATHS("top"), "top", &err));
	ck_assert_uint_le(rig_file_size("top"), 5 * BLOCK);
}

static unsigned long reads_made(void)
{
	AUTO_BUF struct buf text = { 0 };

	assert_ok(file_read(AT_FDCWD, "/proc/self/io", KIB, &text));
	return strtoul(strstr((char *)text.data, "syscr:") + strlen("syscr:"), NULL, 10);
}

/* Each layer has one block of its own, far from the others. */
TEST(test_read_takes_as_few_calls_at_the_greatest_depth)
{
	char list[LAYERS_MAX * 4 + 1] = "1", name[4];
	struct layer_file next;

	rig_make_base("base", 10 * GIB, 0, 0);
	assert_ok(rig_open(&rig, list));
	for (unsigned int i = 1; i < LAYERS_MAX; i++) {
		rig_write(&rig, i * 8 * MIB, BLOCK, i);
		text_format(name, sizeof(name), "%u", i + 1);
		text_append(list, sizeof(list), " %s", name);
		rig_freeze(&rig, name);
	}
	assert_ok(layer_freeze_open(&next, "more", &err));
	assert_refused(layer_freeze_prepare(&rig.disk.chain, &next, &err), "at most 255 layers");
	layer_file_discard(&next);
	rig_close(&rig);

	assert_ok(rig_open(&rig, list));
	rig_expect(&rig, 0, BLOCK, 0);
	/* The first read near a block also takes the one table that covers it. */
	for (unsigned long calls = 2; calls; calls--) {
		unsigned long before = reads_made();

		for (unsigned int i = 1; i < LAYERS_MAX; i++)
			rig_expect(&rig, i * 8 * MIB, BLOCK, i);
		ck_assert_uint_le(reads_made() - before, calls * LAYERS_MAX + 2);
	}
	rig_close(&rig);
}
