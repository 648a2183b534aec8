#include "devices/balloon.h"
#include "tests/fuzz/guest.h"

static struct balloon_config config;

static struct virtio_dev *open_balloon(void)
{
	return balloon_open(&config, &err);
}

static void give_order(struct driver *driver, struct input step)
{
	struct virtio_dev *dev = driver->mmio.dev;

	switch (take_u8(&step) % 4) {
	case 0:
		succeeds(balloon_resize(dev, take_u8(&step), &err));
		break;
	case 1:
		succeeds(balloon_start_hinting(dev, take_u8(&step) & 1, &err));
		break;
	case 2:
		succeeds(balloon_end_hinting(dev, &err));
		break;
	default:
		if (config.stats_interval_s)
			balloon_set_stats_interval(dev, 1 + take_u8(&step));
	}
	balloon_report(dev);
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);
	uint8_t features = take_u8(&settings);

	config = (struct balloon_config){
		.deflate_on_oom = features & 1,
		.hinting = features & 2,
		.reporting = features & 4,
		.stats_interval_s = take_u8(&settings),
	};
	guest_run(&(struct guest_device){ open_balloon, give_order }, in);
}
