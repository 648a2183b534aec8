/* What other threads ask of the balloon, carried out on its own. */
#include <endian.h>

#include "devices/balloon_device.h"

struct order {
	void (*carry_out)(struct balloon *balloon, uint32_t argument);
	uint32_t argument;
	struct balloon *balloon;
	bool had_driver;
};

static void take_order(void *arg)
{
	struct order *order = arg;

	order->had_driver = order->balloon->has_driver;
	if (order->had_driver)
		order->carry_out(order->balloon, order->argument);
}

static int give_order(struct virtio_dev *dev, struct order order, struct error *err)
{
	order.balloon = balloon_of(dev);
	loop_call(dev->loop, take_order, &order);
	if (!order.had_driver)
		return error_set(err, "the guest's balloon driver has not activated the device");
	return 0;
}

static void resize(struct balloon *balloon, uint32_t amount_mib)
{
	virtio_set_config(&balloon->dev, balloon->space.num_pages,
			  htole32(amount_mib * BALLOON_PAGES_PER_MIB));
	virtio_config_changed(&balloon->dev);
}

int balloon_resize(struct virtio_dev *dev, uint32_t amount_mib, struct error *err)
{
	return give_order(dev, (struct order){ resize, amount_mib }, err);
}

static void start_run(struct balloon *balloon, uint32_t ends_itself)
{
	do
		balloon->last_run_id++;
	while (!balloon_is_run(balloon->last_run_id));
	balloon->run_ends_itself = ends_itself;
	balloon_command_hinting(balloon, balloon->last_run_id);
}

int balloon_start_hinting(struct virtio_dev *dev, bool ends_itself, struct error *err)
{
	return give_order(dev, (struct order){ start_run, ends_itself }, err);
}

int balloon_end_hinting(struct virtio_dev *dev, struct error *err)
{
	return give_order(
		dev, (struct order){ balloon_command_hinting, VIRTIO_BALLOON_CMD_ID_DONE }, err);
}

static void change_interval(void *arg)
{
	const struct order *order = arg;
	struct balloon *balloon = order->balloon;

	balloon->stats_interval_s = (uint16_t)order->argument;
	if (balloon->has_driver && virtio_has(&balloon->dev, VIRTIO_BALLOON_F_STATS_VQ))
		balloon_poll_stats(&balloon->stats_timer);
}

void balloon_set_stats_interval(struct virtio_dev *dev, uint16_t interval_s)
{
	loop_call(dev->loop, change_interval,
		  &(struct order){ .argument = interval_s, .balloon = balloon_of(dev) });
}

struct report_copy {
	const struct balloon *balloon;
	struct balloon_report report;
};

static void copy_report(void *arg)
{
	struct report_copy *copy = arg;

	copy->report = copy->balloon->report;
}

struct balloon_report balloon_report(struct virtio_dev *dev)
{
	struct report_copy copy = { balloon_of(dev) };

	loop_call(dev->loop, copy_report, &copy);
	return copy.report;
}
