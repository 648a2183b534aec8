/*
 * Disk layers. The product's own code makes a chain, the input damages its tables and headers, with
 * the checksum kept right, and the chain is then opened, used, merged and flattened.
 */
#include <fcntl.h>

#include "base/crc32.h"
#include "base/fd.h"
#include "base/formats/layer_copy.h"
#include "base/formats/layer_freeze.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/layer_rig.h"

#define TRANSFER_MAX (64 * KIB)
#define HEADER_SUMMED 508

static const char *const names[] = { "1", "2", "3", "4" };
static struct rig rig;
static unsigned int depth;
static bool is_open, is_damaged;

static void close_chain(void)
{
	if (is_open)
		rig_close(&rig);
	is_open = false;
}

static bool open_chain(void)
{
	char list[2 * ARRAY_SIZE(names) + 1] = "";

	for (unsigned int i = 0; i < depth; i++)
		text_append(list, sizeof(list), "%s ", names[i]);
	is_open = is_open || succeeds(rig_open(&rig, list));
	return is_open;
}

static void run_job(struct input step)
{
	static uint8_t data[TRANSFER_MAX], read_back[TRANSFER_MAX];
	enum blk_op op = take_u8(&step) % (BLK_OP_ZERO_BY_WRITING + 1);

	if (!open_chain() || !rig.disk.sectors || (rig.config.read_only && op != BLK_OP_READ))
		return;

	uint64_t first = take_u32(&step) % rig.disk.sectors, sectors = take_u32(&step);
	uint64_t length = MIN(sectors, rig.disk.sectors - first) * BLK_SECTOR_SIZE;
	uint64_t offset = first * BLK_SECTOR_SIZE;

	if (op <= BLK_OP_FLUSH)
		length = op == BLK_OP_FLUSH ? 0 : MIN(length, TRANSFER_MAX);
	memset(data, take_u8(&step), MIN(length, TRANSFER_MAX));

	int error = rig_run(&rig, op, offset, op < BLK_OP_FLUSH ? data : NULL, length, 1);

	ck_assert_msg(!error || error == ENOSPC || is_damaged, "%s", strerror(error));
	if (op == BLK_OP_WRITE && !error && !is_damaged)
		ck_assert(rig_run(&rig, BLK_OP_READ, offset, read_back, length, 1) == 0 &&
			  memcmp(data, read_back, length) == 0);
}

/* With a job to run meanwhile, it is undone. */
static void freeze(struct input step)
{
	struct layer_chain *chain = &rig.disk.chain;
	struct layer_file next;
	struct layer_pin pin;

	if (depth == ARRAY_SIZE(names) || rig.config.read_only || !open_chain() ||
	    !succeeds(layer_freeze_open(&next, names[depth], &err)))
		return;
	if (!succeeds(layer_freeze_prepare(chain, &next, &err)) ||
	    !succeeds(layer_freeze_switch(chain, &next, &pin, &err))) {
		layer_file_discard(&next);
		return;
	}
	depth++;
	if (step.left)
		run_job(step);
	if (step.left && succeeds(layer_freeze_undo(chain, &err))) {
		depth--;
		return;
	}
	rig.config.pin = pin;
	if (succeeds(layer_freeze_sync(chain, &err)) && succeeds(layer_freeze_seal(chain, &err)))
		layer_freeze_share(chain);
}

static void reopen(struct input step)
{
	uint8_t flags = take_u8(&step);

	close_chain();
	rig.config.read_only = flags & 1;
	rig.config.cache = flags & 2 ? BLK_CACHE_WRITEBACK : BLK_CACHE_UNSAFE;
	if (flags & 4)
		rig.config.pin = (struct layer_pin){ 0 };
	if (flags & 8 && depth > 1)
		depth--;
	open_chain();
}

static int open_to_damage(struct input *step)
{
	close_chain();
	is_damaged = true;
	return open(*take_choice(step, names), O_RDWR | O_CLOEXEC);
}

static void damage_header(struct input step)
{
	AUTO_CLOSE int fd = open_to_damage(&step);
	uint32_t sector[HEADER_SUMMED / sizeof(uint32_t) + 1];

	if (fd_pread_all(fd, sector, sizeof(sector), 0) != sizeof(sector))
		return;
	input_damage(step, sector, sizeof(struct layer_header));
	sector[ARRAY_SIZE(sector) - 1] = crc32_update(0, sector, HEADER_SUMMED);
	ck_assert(fd_pwrite_all(fd, sector, sizeof(sector), 0) == 0);
}

static void damage_table(struct input step)
{
	AUTO_CLOSE int fd = open_to_damage(&step);
	uint64_t offset = take_u8(&step) * LAYER_BLOCK_SIZE;

	offset += take_u16(&step) % LAYER_TABLE_ENTRIES * sizeof(uint32_t);
	(void)!(step.left ? fd_pwrite_all(fd, step.data, step.left, offset) :
			    ftruncate(fd, (off_t)offset));
}

static void copy_out(struct input step)
{
	unsigned int first = take_u8(&step) % depth;
	const char *output = take_u8(&step) & 1 ? names[depth - 1] : "output";

	if (take_u8(&step) != UINT8_MAX) /* or it finds the top in use */
		close_chain();
	if (step.left)
		succeeds(layer_merge(names + first, depth - first, output, &err));
	else
		succeeds(layer_flatten("base", names, depth, output, &err));
	unlink("output");
	is_damaged |= !text_equal(output, "output");
}

static void (*const actions[])(struct input step) = {
	run_job, freeze, reopen, damage_header, damage_table, copy_out,
};

void fuzz_one(struct input in)
{
	static const uint64_t sizes[] = { 9 * MIB, 9 * GIB, 5120, 0, 5000 * GIB };
	struct input step = next_step(&in);
	uint64_t size = *take_choice(&step, sizes);

	rig.config = (struct blk_config){ 0 };
	depth = 1;
	is_damaged = false;
	rig_make_base("base", size, MIN(size, 100), 1);
	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);

		action(step);
	}
	close_chain();
}
