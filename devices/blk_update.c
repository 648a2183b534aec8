/* What can be changed of a drive while its machine runs. */
#include "base/text.h"
#include "devices/blk_device.h"

static int swap_file(struct blk *blk, struct blk_config *config, const char *path,
		     struct error *err)
{
	struct blk_config changed = *config;
	struct blk_disk disk;

	if (config->layers.length)
		return error_set(err, "path_on_host cannot change under its layers, which hold "
				      "changes to the file that it has");
	changed.pin = (struct layer_pin){ 0 };
	text_copy(changed.path, sizeof(changed.path), path);
	if (blk_disk_open(&disk, &changed, err) < 0)
		return -1;
	if (blk->is_async && blk_uring_set_file(&blk->uring, 0, disk.fd, err) < 0) {
		blk_disk_close(&disk);
		return -1;
	}
	blk_disk_close(&blk->disk);
	blk->disk = disk;
	*config = changed;
	virtio_set_config(&blk->dev, blk->config.capacity, htole64(disk.sectors));
	virtio_config_changed(&blk->dev);
	return 0;
}

int blk_swap_file(struct virtio_dev *dev, struct blk_config *config, const char *path,
		  struct error *err)
{
	struct blk *blk = to_blk(dev);
	int result = swap_file(blk, config, path, err);

	metric_count(result < 0 ? &blk->counts.update_fails : &blk->counts.update_count);
	return result;
}

void blk_update_limits(struct virtio_dev *dev, struct blk_config *config,
		       const struct limiter_config *change)
{
	limiter_update(&to_blk(dev)->limiter, dev->loop, &config->limits, change);
}
