#include "base/fd.h"
#include "tests/unit/driver.h"

#define QUEUES 2
#define FEATURE 3

#define NEGOTIATING (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER)
#define CONFIGURING (NEGOTIATING | VIRTIO_CONFIG_S_FEATURES_OK)
#define RUNNING (CONFIGURING | VIRTIO_CONFIG_S_DRIVER_OK)

/* A device that completes each request with the count of those that it has served. */
struct counter {
	struct virtio_dev dev;
	uint32_t served;
	bool active;
	bool cannot_activate;
	unsigned int drains;
};

static struct driver *driver;
static struct counter *counter;

static int counter_activate(struct virtio_dev *dev, struct error *error)
{
	ck_assert(!counter->active);
	counter->active = true;
	return counter->cannot_activate ? error_set(error, "as asked") : 0;
}

static void counter_notify(struct virtio_dev *dev, struct virtq *q)
{
	struct virtq_request req;

	ck_assert(counter->active);
	while (virtq_pop(q, &req))
		virtq_push(q, req.head, ++counter->served);
	virtq_flush(q);
}

static void counter_drain(struct virtio_dev *dev)
{
	counter->drains++;
}

static void counter_reset(struct virtio_dev *dev)
{
	struct counter *self = container_of(dev, struct counter, dev);

	ck_assert(self->active);
	self->active = false;
}

static void counter_destroy(struct virtio_dev *dev)
{
	free(dev);
}

static int counter_loaded(struct virtio_dev *dev, struct error *error)
{
	return counter->served == UINT32_MAX ? error_set(error, "it has served too many") : 0;
}

static struct virtio_dev *counter_open(void)
{
	static const struct state_field state[] = { STATE_UINT(1, struct counter, served),
						    STATE_END };
	static const struct virtio_ops ops = {
		.type = 42,
		.activate = counter_activate,
		.notify = counter_notify,
		.drain = counter_drain,
		.reset = counter_reset,
		.destroy = counter_destroy,
		.state = state,
		.loaded = counter_loaded,
	};

	counter = calloc(1, sizeof(*counter));
	virtio_init(&counter->dev, &ops, QUEUES, "counter");
	counter->dev.offered_features |= BIT(FEATURE);
	counter->dev.config = "\1\2\3\4\5\6\7\10";
	counter->dev.config_size = 8;
	return &counter->dev;
}

static void attach(void)
{
	driver = driver_attach(counter_open());
}

static void start(void)
{
	attach();
	driver_start(driver, 0);
}

static uint32_t status(void)
{
	return driver_read(driver, VIRTIO_MMIO_STATUS);
}

static void add_request(unsigned int queue)
{
	driver_add(driver, queue, &(struct driver_buffer){ driver->mem.host, 1 }, 1);
}

static uint32_t serve(unsigned int queue)
{
	add_request(queue);
	driver_kick(driver, queue);
	return driver_wait_used(driver, queue).len;
}

TEST(test_mmio_identifies_its_device)
{
	attach();
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_MAGIC_VALUE), 0x74726976);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_VERSION), 2);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_DEVICE_ID), 42);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_VENDOR_ID), 0);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_QUEUE_NUM_MAX), 256);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_DEVICE_FEATURES),
			  BIT(FEATURE) | BIT(VIRTIO_RING_F_EVENT_IDX) |
				  BIT(VIRTIO_RING_F_INDIRECT_DESC));
	driver_write(driver, VIRTIO_MMIO_DEVICE_FEATURES_SEL, 1);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_DEVICE_FEATURES),
			  BIT(VIRTIO_F_VERSION_1 - 32));
}

TEST(test_mmio_configuration_is_bounded_and_read_only)
{
	attach();
	struct io_device *io = &driver->mmio.io;

	io->write(io, VIRTIO_MMIO_CONFIG, 4, 0);
	ck_assert_uint_eq(io->read(io, VIRTIO_MMIO_CONFIG, 8), 0x0807060504030201);
	ck_assert_uint_eq(io->read(io, VIRTIO_MMIO_CONFIG + 6, 2), 0x0807);
	ck_assert_uint_eq(io->read(io, VIRTIO_MMIO_CONFIG + 7, 2), 0);
	ck_assert_uint_eq(io->read(io, VIRTIO_MMIO_SIZE - 8, 8), 0);
}

TEST_EACH(test_mmio_selectors_out_of_range_select_nothing, 4)
{
	uint32_t selector = (uint32_t[]){ QUEUES, VIRTIO_QUEUES_MAX, 0x80000000, UINT32_MAX }[_i];

	start();
	add_request(0);
	driver_kick(driver, selector);
	ck_assert_uint_eq(counter->served, 0);

	driver_negotiate(driver, 0);
	driver_write(driver, VIRTIO_MMIO_DEVICE_FEATURES_SEL, selector);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_DEVICE_FEATURES), 0);
	driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, selector);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_QUEUE_NUM_MAX), 0);
	driver_write(driver, VIRTIO_MMIO_QUEUE_NUM, 1);
	ck_assert(driver_needs_reset(driver));
}

TEST(test_mmio_registers_take_only_32_bit_accesses)
{
	start();
	for (unsigned int size = 1; size <= 8; size += size == 3 ? 2 : 1) {
		driver->mmio.io.write(&driver->mmio.io, VIRTIO_MMIO_STATUS, size, 0);
		ck_assert_uint_eq(driver->mmio.io.read(&driver->mmio.io, 0, size), 0);
	}
	ck_assert_uint_eq(status(), RUNNING);
}

TEST(test_mmio_refuses_a_legacy_driver)
{
	attach();
	driver_negotiate(driver, BIT(VIRTIO_F_VERSION_1));
	ck_assert_uint_eq(status(), NEGOTIATING);
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	ck_assert(!counter->active);
}

TEST(test_mmio_refuses_features_that_are_not_on_offer)
{
	attach();
	driver_write(driver, VIRTIO_MMIO_STATUS, NEGOTIATING);
	driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
	driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES,
		     BIT(VIRTIO_F_VERSION_1 - 32) | BIT(VIRTIO_F_RING_PACKED - 32));
	driver_write(driver, VIRTIO_MMIO_STATUS, CONFIGURING);
	ck_assert_uint_eq(status(), NEGOTIATING);
}

TEST(test_mmio_features_freeze_once_they_are_accepted)
{
	attach();
	driver_negotiate(driver, BIT(FEATURE));
	driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, 0);
	driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES, BIT(FEATURE));
	ck_assert(driver_needs_reset(driver) && !virtio_has(&counter->dev, FEATURE));
}

static const struct {
	uint32_t from, to;
} bad_steps[] = {
	{ 0, VIRTIO_CONFIG_S_DRIVER },
	{ 0, VIRTIO_CONFIG_S_DRIVER_OK },
	{ 0, RUNNING },
	{ NEGOTIATING, NEGOTIATING | VIRTIO_CONFIG_S_DRIVER_OK },
	{ NEGOTIATING, RUNNING },
	{ CONFIGURING, NEGOTIATING },
	{ CONFIGURING, RUNNING | 0x100 },
	{ RUNNING, CONFIGURING },
};

TEST_EACH(test_mmio_status_cannot_skip_a_step_or_go_back, ARRAY_SIZE(bad_steps))
{
	attach();
	if (bad_steps[_i].from & VIRTIO_CONFIG_S_FEATURES_OK)
		driver_negotiate(driver, 0);
	driver_write(driver, VIRTIO_MMIO_STATUS, bad_steps[_i].from);
	driver_write(driver, VIRTIO_MMIO_STATUS, bad_steps[_i].to);
	ck_assert_uint_eq(status(), bad_steps[_i].from | VIRTIO_CONFIG_S_NEEDS_RESET);
	ck_assert_int_eq(counter->active, bad_steps[_i].from == RUNNING);
}

TEST(test_mmio_driver_that_gave_up_must_reset_to_go_on)
{
	attach();
	driver_negotiate(driver, 0);
	driver_write(driver, VIRTIO_MMIO_STATUS, CONFIGURING | VIRTIO_CONFIG_S_FAILED);
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	ck_assert(!counter->active);
	driver_start(driver, 0);
	ck_assert_uint_eq(serve(0), 1);
}

TEST(test_mmio_request_made_before_the_driver_is_ready_waits_for_it)
{
	attach();
	driver_negotiate(driver, 0);
	driver_set_up_queue(driver, 1, 4);
	add_request(1);
	driver_kick(driver, 1);
	ck_assert_uint_eq(counter->served, 0);

	/* Queue 0 was never set up, and is left alone. */
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	ck_assert_uint_eq(driver_wait_used(driver, 1).len, 1);
	ck_assert_uint_eq(status(), RUNNING);
}

TEST(test_mmio_device_that_cannot_activate_is_undone_and_needs_a_reset)
{
	attach();
	counter->cannot_activate = true;
	driver_negotiate(driver, 0);
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	driver_kick(driver, 0);
	ck_assert(driver_needs_reset(driver) && !counter->active);

	counter->cannot_activate = false;
	driver_start(driver, 0);
	ck_assert_uint_eq(serve(0), 1);
}

static const struct register_write {
	uint32_t offset, value;
} bad_geometry[] = {
	{ VIRTIO_MMIO_QUEUE_NUM, 0 },
	{ VIRTIO_MMIO_QUEUE_NUM, 3 },
	{ VIRTIO_MMIO_QUEUE_NUM, 512 },
	{ VIRTIO_MMIO_QUEUE_NUM, 0x10010 },
	{ VIRTIO_MMIO_QUEUE_DESC_LOW, 8 },
	{ VIRTIO_MMIO_QUEUE_AVAIL_LOW, 1 },
	{ VIRTIO_MMIO_QUEUE_USED_LOW, 2 },
	{ VIRTIO_MMIO_QUEUE_DESC_LOW, DRIVER_RAM_SIZE - 255 * 16 },
	/* Only the event index of these two rings is outside RAM. */
	{ VIRTIO_MMIO_QUEUE_AVAIL_LOW, DRIVER_RAM_SIZE - 4 - 256 * 2 },
	{ VIRTIO_MMIO_QUEUE_USED_LOW, DRIVER_RAM_SIZE - 4 - 256 * 8 },
	{ VIRTIO_MMIO_QUEUE_DESC_HIGH, 1 },
	{ VIRTIO_MMIO_QUEUE_AVAIL_HIGH, 1 },
	{ VIRTIO_MMIO_QUEUE_USED_HIGH, UINT32_MAX },
};

TEST_EACH(test_mmio_queue_with_bad_geometry_never_goes_ready, ARRAY_SIZE(bad_geometry))
{
	attach();
	driver_negotiate(driver, 0);
	driver_write(driver, bad_geometry[_i].offset, bad_geometry[_i].value);
	ck_assert(!driver_needs_reset(driver));
	driver_write(driver, VIRTIO_MMIO_QUEUE_READY, 1);
	ck_assert(driver_needs_reset(driver) && !driver_read(driver, VIRTIO_MMIO_QUEUE_READY));
}

static void assert_frozen(struct register_write write)
{
	struct virtq *q = &counter->dev.queues[0], before = *q;

	driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, 0);
	driver_write(driver, write.offset, write.value);
	ck_assert(driver_needs_reset(driver));
	ck_assert(q->ready == before.ready && q->size == before.size &&
		  q->desc_address == before.desc_address &&
		  q->avail_address == before.avail_address &&
		  q->used_address == before.used_address);
}

TEST_EACH(test_mmio_geometry_freezes_when_the_queue_goes_ready, ARRAY_SIZE(bad_geometry))
{
	attach();
	driver_negotiate(driver, 0);
	driver_set_up_queue(driver, 0, 4);
	assert_frozen(bad_geometry[_i]);
}

TEST(test_mmio_queues_cannot_come_or_go_while_the_device_runs)
{
	start();
	assert_frozen((struct register_write){ VIRTIO_MMIO_QUEUE_READY, 0 });

	driver_negotiate(driver, 0);
	driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	assert_frozen((struct register_write){ VIRTIO_MMIO_QUEUE_READY, 1 });
}

TEST(test_mmio_acknowledging_clears_only_the_causes_named)
{
	start();
	serve(0);
	virtio_interrupt(&counter->dev, VIRTIO_MMIO_INT_CONFIG);
	driver_write(driver, VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_CONFIG);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_VRING);
}

TEST(test_mmio_reset_forgets_the_driver)
{
	start();
	serve(0);
	add_request(0);
	driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, 0);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);
	driver_settle(driver);
	ck_assert(!counter->active && !status() && !counter->dev.features);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_QUEUE_READY), 0);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_INTERRUPT_STATUS), 0);

	driver_start(driver, 0);
	ck_assert_uint_eq(serve(0), 2);
}

/* A running device is thrown one random write after another, and saved and loaded after each. */
TEST(test_mmio_any_state_that_a_driver_can_cause_loads)
{
	static const uint32_t values[] = { 0, 1, 2, 3, 4, 11, 15, 0x40, 0x80, 0x1000, UINT32_MAX };
	static const uint32_t offsets[] = {
		VIRTIO_MMIO_STATUS,	     VIRTIO_MMIO_DRIVER_FEATURES,
		VIRTIO_MMIO_QUEUE_SEL,	     VIRTIO_MMIO_QUEUE_NUM,
		VIRTIO_MMIO_QUEUE_READY,     VIRTIO_MMIO_QUEUE_DESC_HIGH,
		VIRTIO_MMIO_QUEUE_AVAIL_LOW, VIRTIO_MMIO_QUEUE_USED_LOW,
		VIRTIO_MMIO_QUEUE_NOTIFY,
	};
	uint64_t seed = 1;

	attach();
	for (int i = 0; i < 3000; i++) {
		if (i % 10 == 0)
			driver_negotiate(driver, 0);
		if (i % 20 == 0)
			driver_start(driver, 0);
		driver_write(driver, offsets[unit_random(&seed) % ARRAY_SIZE(offsets)],
			     values[unit_random(&seed) % ARRAY_SIZE(values)]);
		driver_settle(driver);
		uint32_t before = status();

		driver_migrate(driver, counter_open());
		ck_assert_uint_eq(status(), before);
	}
}

TEST(test_mmio_loaded_device_repeats_its_interrupt_and_finds_a_lost_notification)
{
	attach();
	driver_start(driver, BIT(FEATURE));
	serve(1);
	ck_assert(event_take(driver->irq_fd));
	driver_migrate(driver, counter_open());
	ck_assert(event_take(driver->irq_fd) && !virtio_has(&counter->dev, FEATURE));

	add_request(1);
	driver_migrate(driver, counter_open());
	ck_assert_uint_eq(driver_wait_used(driver, 1).len, 2);
}

TEST(test_mmio_saving_drains_the_device_and_leaves_it_running)
{
	AUTO_BUF struct buf state = { 0 };

	start();
	virtio_mmio_save(&driver->mmio, &state);
	ck_assert_uint_eq(counter->drains, 1);
	ck_assert_uint_eq(serve(0), 1);
}

static int load_afresh(const struct buf *state, size_t length)
{
	driver_free(driver);
	attach();
	return virtio_mmio_load(&driver->mmio, (struct state_reader){ state->data, length }, &err);
}

/* Sets a member of the running device, and expects that what it then saves is refused. */
#define assert_impossible(member, value, cause)                           \
	do {                                                              \
		AUTO_BUF struct buf state = { 0 };                        \
                                                                          \
		driver_start(driver, 0);                                  \
		(member) = (value);                                       \
		virtio_mmio_save(&driver->mmio, &state);                  \
		assert_refused(load_afresh(&state, state.length), cause); \
		ck_assert(!status() && !counter->active);                 \
	} while (0)

TEST(test_mmio_state_that_no_driver_could_cause_is_refused)
{
	attach();
	assert_impossible(driver->mmio.status, VIRTIO_CONFIG_S_DRIVER_OK, "not a step");
	assert_impossible(driver->mmio.status, NEGOTIATING, "ready too early");
	assert_impossible(counter->dev.features, UINT64_MAX, "features");
	assert_impossible(counter->dev.features, 0, "features");
	assert_impossible(counter->dev.interrupt_status, 4, "interrupt status");
	assert_impossible(counter->dev.queue_count, QUEUES + 1, "3 queues were saved");
	assert_impossible(counter->dev.queue_count, QUEUES - 1, "1 queues were saved");
	assert_impossible(counter->dev.queues[1].size, 512, "queue 1: its size");
	assert_impossible(counter->dev.queues[1].desc_address, 1, "misaligned");
	assert_impossible(counter->dev.queues[1].used_address, DRIVER_RAM_SIZE, "not in RAM");
	assert_impossible(counter->dev.queues[1].next_avail, 1, "in flight");
	assert_impossible(counter->served, UINT32_MAX, "counter: it has served too many");
}

/* A flush would take such positions for completions, and publish them on a ring that is unset. */
TEST_EACH(test_mmio_queue_that_never_ran_cannot_be_loaded_with_a_position, 2)
{
	AUTO_BUF struct buf state = { 0 };
	bool is_ready = _i;

	attach();
	driver_negotiate(driver, 0);
	if (is_ready)
		driver_set_up_queue(driver, 1, 4);
	else
		driver_write(driver, VIRTIO_MMIO_STATUS, RUNNING);
	counter->dev.queues[1].next_avail = counter->dev.queues[1].next_used = 1;
	virtio_mmio_save(&driver->mmio, &state);

	int result = load_afresh(&state, state.length);

	driver_settle(driver);
	assert_refused(result, "queue 1: it has never run");
}

TEST(test_mmio_state_of_the_wrong_length_is_refused)
{
	AUTO_BUF struct buf state = { 0 };

	start();
	virtio_mmio_save(&driver->mmio, &state);
	for (size_t length = 0; length < state.length; length++)
		assert_refused(load_afresh(&state, length), "cut short");
	assert_ok(load_afresh(&state, state.length));
	buf_append(&state, "", 1);
	assert_refused(load_afresh(&state, state.length), "unknown records");
}
