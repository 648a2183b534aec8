#include "devices/blk_freeze.h"

#include "base/formats/layer_freeze.h"
#include "devices/blk_device.h"

typedef int drive_function(struct blk *blk, struct error *err);

struct call {
	drive_function *function;
	struct blk *blk;
	struct error *err;
	int result;
};

static void make_call(void *arg)
{
	struct call *call = arg;

	call->result = call->function(call->blk, call->err);
}

static int on_drive_thread(struct blk *blk, drive_function *function, struct error *err)
{
	struct call call = { function, blk, err };

	loop_call(blk->dev.loop, make_call, &call);
	return call.result;
}

/* The slot above the top layer's. */
static int set_spare_file(struct blk *blk, int fd, struct error *err)
{
	if (!blk->is_async)
		return 0;
	return blk_uring_set_file(&blk->uring, blk->disk.chain.map.depth + 1, fd, err);
}

static int prepare(struct blk *blk, struct error *err)
{
	return layer_freeze_prepare(&blk->disk.chain, &blk->next_layer, err);
}

struct handover {
	struct blk_disk *owner;
	struct blk_disk spare;
};

static void take_chain(void *arg)
{
	struct handover *handover = arg;

	handover->owner->chain = handover->spare.chain;
}

/* The drive's thread cannot open a chain, but looks at it for every request. */
static int give_chain(struct blk *blk, const struct blk_config *config, struct error *err)
{
	struct handover handover = { &blk->disk, { .fd = blk->disk.fd } };

	if (blk_disk_open_chain(&handover.spare, config, err) < 0)
		return -1;
	loop_call(blk->dev.loop, take_chain, &handover);
	return 0;
}

int blk_freeze_prepare(struct virtio_dev *dev, const struct blk_config *config, const char *path,
		       struct error *err)
{
	struct blk *blk = to_blk(dev);

	if (!blk->disk.chain.map.files && give_chain(blk, config, err) < 0)
		return -1;
	if (layer_freeze_open(&blk->next_layer, path, err) < 0)
		return -1;
	if (on_drive_thread(blk, prepare, err) == 0 &&
	    set_spare_file(blk, blk->next_layer.fd, err) == 0)
		return 0;
	layer_file_discard(&blk->next_layer);
	return -1;
}

int blk_pin(struct virtio_dev *dev, struct layer_pin *pin, struct error *err)
{
	struct blk *blk = to_blk(dev);
	struct layer_chain *chain = &blk->disk.chain;
	bool is_writable = !(dev->offered_features & BIT(VIRTIO_BLK_F_RO));

	if (blk->next_layer.path) {
		if (layer_freeze_switch(chain, &blk->next_layer, pin, err) < 0)
			return -1;
		blk->next_layer.path = NULL;
		return 0;
	}
	if (chain->map.depth) {
		*pin = layer_chain_pin(chain, false);
		return is_writable ? layer_chain_flush(chain, err) : 0;
	}
	*pin = (struct layer_pin){ 0 };
	return is_writable && fdatasync(blk->disk.fd) < 0 ? error_errno(err, "cannot flush it") : 0;
}

int blk_freeze_sync(struct virtio_dev *dev, struct error *err)
{
	return layer_freeze_sync(&to_blk(dev)->disk.chain, err);
}

static int seal(struct blk *blk, struct error *err)
{
	return layer_freeze_seal(&blk->disk.chain, err);
}

int blk_freeze_seal(struct virtio_dev *dev, struct error *err)
{
	struct blk *blk = to_blk(dev);

	if (on_drive_thread(blk, seal, err) < 0)
		return -1;
	layer_freeze_share(&blk->disk.chain);
	return 0;
}

int blk_freeze_cancel(struct virtio_dev *dev, struct error *err)
{
	struct blk *blk = to_blk(dev);

	if (blk->next_layer.path)
		layer_file_discard(&blk->next_layer);
	else if (layer_freeze_undo(&blk->disk.chain, err) < 0)
		return -1;
	/* A slot that stays filled is never used, and only keeps a deleted file's space. */
	if (set_spare_file(blk, -1, err) < 0)
		log_warn("%s: %s", dev->name, err->message);
	return 0;
}
