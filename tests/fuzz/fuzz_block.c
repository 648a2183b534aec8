/* The block device, under either engine, on a raw disk or a layer. */
#include <fcntl.h>
#include <sys/stat.h>

#include "devices/blk.h"
#include "tests/fuzz/guest.h"

#define DISK_SIZE (256 * KIB + 100)

static struct blk_config config;

static void resize_disk(off_t size)
{
	AUTO_CLOSE int fd = open("disk", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	ck_assert(ftruncate(fd, size) == 0);
}

static struct virtio_dev *open_drive(void)
{
	unlink("layer");
	resize_disk(DISK_SIZE);

	struct virtio_dev *dev = blk_open(&config, NULL, &err);

	ck_assert_msg(dev, "%s", err.message);
	return dev;
}

static void change_drive(struct driver *driver, struct input step)
{
	struct virtio_dev *dev = driver->mmio.dev;
	struct limiter_config limits;

	switch (take_u8(&step) % 5) {
	case 0:
		limits = take_limits(&step);
		blk_update_limits(dev, &config, &limits);
		break;
	case 1:
		virtio_mmio_drain(&driver->mmio);
		succeeds(blk_swap_file(dev, &config, take_u8(&step) ? "." : "disk", &err));
		virtio_mmio_resume(&driver->mmio);
		break;
	case 2:
		resize_disk(take_u16(&step));
		break;
	case 3:
		blk_settle(dev);
		break;
	default:
		/* As when the API is given the same drive twice. */
		dev = blk_open(&config, dev, &err);
		if (dev)
			dev->ops->destroy(dev);
	}
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);
	uint8_t flags = take_u8(&settings);
	struct stat disk;

	config = (struct blk_config){
		.id = "drive",
		.path = "disk",
		.read_only = flags & 1,
		.cache = flags & 2 ? BLK_CACHE_WRITEBACK : BLK_CACHE_UNSAFE,
		.engine = flags & 4 ? BLK_ENGINE_ASYNC : BLK_ENGINE_SYNC,
		.limits = take_limits(&settings),
	};
	if (flags & 8 && !config.read_only)
		text_list_add(&config.layers, "layer");
	guest_run(&(struct guest_device){ open_drive, change_drive }, in);
	buf_free(&config.layers);
	ck_assert_msg(stat("disk", &disk) == 0 && disk.st_size <= (off_t)DISK_SIZE,
		      "the guest has made its disk grow");
}
