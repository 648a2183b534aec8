#include "devices/rng.h"
#include "tests/fuzz/guest.h"

static struct rng_config config;

static struct virtio_dev *open_rng(void)
{
	return rng_open(&config, &err);
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);

	config.limits = take_limits(&settings);
	guest_run(&(struct guest_device){ open_rng }, in);
}
