#include <linux/virtio_balloon.h>

#include "devices/balloon_device.h"
#include "tests/unit/driver.h"

#define FIELD(name) (VIRTIO_MMIO_CONFIG + offsetof(struct virtio_balloon_config, name))
/* The unit of these tests: whole pages on any host, and well clear of the driver's own memory. */
#define BLOCK (64 * KIB)
#define BLOCK_PAGES (BLOCK / BALLOON_PAGE_SIZE)
#define FIRST_BLOCK 512
#define BLOCK_COUNT 8

enum {
	INFLATE,
	DEFLATE,
	STATS,
	HINTS,
	REPORTS
};

static const struct balloon_config everything = { 3, true, 1000, true, true };
static struct driver *driver;

static uint8_t *block(unsigned int index)
{
	return driver->mem.host + (FIRST_BLOCK + index) * BLOCK;
}

static void start(uint64_t declined)
{
	driver = driver_attach(balloon_open(&everything, &err));
	driver_start(driver, declined);
	memset(block(0), 1, BLOCK_COUNT * BLOCK);
}

/* A bit for each block whose first page reads as zeroes. */
static unsigned int dropped_blocks(void)
{
	unsigned int blocks = 0;

	for (unsigned int i = 0; i < BLOCK_COUNT; i++)
		blocks |= (unsigned int)!*block(i) << i;
	return blocks;
}

static void offer(unsigned int queue, const void *data, uint32_t length)
{
	struct driver_buffer buffer = { memcpy(driver_alloc(driver, length), data, length),
					length };

	driver_add(driver, queue, &buffer, 1);
	driver_kick(driver, queue);
}

static void list_block(unsigned int queue, unsigned int index, bool descending)
{
	uint32_t pages[BLOCK_PAGES];

	for (uint32_t i = 0; i < BLOCK_PAGES; i++)
		pages[descending ? BLOCK_PAGES - 1 - i : i] =
			(FIRST_BLOCK + index) * BLOCK_PAGES + i;
	offer(queue, pages, sizeof(pages));
	driver_wait_used(driver, queue);
}

static void offer_block(unsigned int queue, unsigned int index)
{
	driver_add(driver, queue, &(struct driver_buffer){ block(index), BLOCK, true }, 1);
	driver_kick(driver, queue);
	ck_assert_uint_eq(driver_wait_used(driver, queue).len, 0);
}

static void say(uint32_t command)
{
	offer(HINTS, &command, sizeof(command));
	driver_wait_used(driver, HINTS);
}

static uint32_t start_run(bool ends_itself)
{
	assert_ok(balloon_start_hinting(driver->mmio.dev, ends_itself, &err));
	return driver_read(driver, FIELD(free_page_hint_cmd_id));
}

TEST(test_balloon_drops_and_dirties_what_is_inflated_in_either_order)
{
	start(0);
	driver->mem.page_size = BLOCK;
	list_block(INFLATE, 1, false);
	list_block(INFLATE, 3, true);
	list_block(DEFLATE, 5, false);
	ck_assert_uint_eq(dropped_blocks(), BIT(1) | BIT(3));
	for (unsigned int i = 0; i < BLOCK_COUNT; i++)
		ck_assert_int_eq(
			guest_page_is_marked(driver->mem.dirty, (FIRST_BLOCK + i) * BLOCK_PAGES),
			!*block(i));
	driver_free(driver);
}

TEST(test_balloon_keeps_a_host_page_that_the_guest_gives_up_only_in_part)
{
	start(0);
	driver->mem.page_size = 2 * BLOCK;
	driver_add(driver, REPORTS, &(struct driver_buffer){ block(1), 4 * BLOCK, true }, 1);
	driver_kick(driver, REPORTS);
	list_block(INFLATE, 6, false);
	ck_assert_uint_eq(dropped_blocks(), BIT(2) | BIT(3));
	driver_free(driver);
}

TEST(test_balloon_passes_over_pages_outside_ram_and_fails_on_an_endless_list)
{
	static const uint32_t outside[] = { UINT32_MAX, DRIVER_RAM_SIZE / BALLOON_PAGE_SIZE };
	static const uint32_t endless[1025];

	start(0);
	offer(INFLATE, outside, sizeof(outside));
	driver_wait_used(driver, INFLATE);
	ck_assert(!driver_needs_reset(driver));
	offer(INFLATE, endless, sizeof(endless));
	ck_assert(driver_needs_reset(driver));
	driver_free(driver);
}

TEST(test_balloon_numbers_its_queues_by_what_was_negotiated)
{
	start(BIT(VIRTIO_BALLOON_F_STATS_VQ) | BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT));
	offer_block(2, 0);
	driver_add(driver, REPORTS, &(struct driver_buffer){ block(1), BLOCK, true }, 1);
	driver_kick(driver, REPORTS);
	ck_assert_uint_eq(dropped_blocks(), BIT(0));
	driver_free(driver);
}

TEST(test_balloon_lets_the_guest_write_only_its_actual_size)
{
	start(0);
	driver_write(driver, FIELD(num_pages), 7);
	driver_write(driver, FIELD(actual), 8);
	driver_write(driver, FIELD(free_page_hint_cmd_id), 9);
	driver_write(driver, VIRTIO_MMIO_SIZE - 4, 10);
	driver_migrate(driver, balloon_open(&everything, &err));
	ck_assert_uint_eq(driver_read(driver, FIELD(num_pages)), 3 * 256);
	ck_assert_uint_eq(driver_read(driver, FIELD(actual)), 8);
	ck_assert_uint_eq(driver_read(driver, FIELD(free_page_hint_cmd_id)), 0);
	ck_assert_uint_eq(balloon_report(driver->mmio.dev).actual_pages, 8);
	driver_free(driver);
}

TEST(test_balloon_is_resized_only_while_it_has_a_driver)
{
	start(0);
	assert_ok(balloon_resize(driver->mmio.dev, 5, &err));
	ck_assert(driver_read(driver, VIRTIO_MMIO_INTERRUPT_STATUS) & VIRTIO_MMIO_INT_CONFIG);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);
	ck_assert_int_eq(balloon_resize(driver->mmio.dev, 6, &err), -1);
	ck_assert_uint_eq(driver_read(driver, FIELD(num_pages)), 5 * 256);
	driver_free(driver);
}

TEST(test_balloon_holds_the_statistics_buffer_until_it_asks_again_even_across_a_load)
{
	static const struct virtio_balloon_stat stats[] = { { 4, UINT64_MAX },
							    { 16, 1 },
							    { 15, 2 } };
	struct vring_used_elem used;

	start(0);
	offer(STATS, stats, sizeof(stats) - 1);
	offer(STATS, stats, sizeof(stats));
	driver_wait_used(driver, STATS);
	driver_migrate(driver, balloon_open(&everything, &err));
	driver_settle(driver);
	ck_assert(!driver_take_used(driver, STATS, &used));

	struct balloon_report report = balloon_report(driver->mmio.dev);

	ck_assert_uint_eq(report.known_stats, BIT(4) | BIT(15));
	ck_assert(report.stats[4] == UINT64_MAX && report.stats[15] == 2);
	balloon_set_stats_interval(driver->mmio.dev, 999);
	ck_assert(driver_take_used(driver, STATS, &used) && used.id == 1);
	driver_free(driver);
}

TEST(test_balloon_counts_statistics_once_however_often_it_is_saved)
{
	static const struct virtio_balloon_stat stat = { 4, 1 };

	start(0);
	for (uint64_t updates = 1; updates <= 2; updates++) {
		offer(STATS, &stat, sizeof(stat));
		virtio_mmio_drain(&driver->mmio);
		virtio_mmio_drain(&driver->mmio);
		driver_kick(driver, STATS);
		ck_assert_uint_eq(balloon_of(driver->mmio.dev)->metrics.stats_updates_count,
				  updates);
	}
	driver_free(driver);
}

TEST(test_balloon_takes_hints_only_within_the_current_run)
{
	start(0);
	offer_block(HINTS, 0);
	say(start_run(false));
	offer_block(HINTS, 1);

	uint32_t second = start_run(false);

	offer_block(HINTS, 2);
	say(second);
	driver_migrate(driver, balloon_open(&everything, &err));
	offer_block(HINTS, 3);
	assert_ok(balloon_end_hinting(driver->mmio.dev, &err));
	offer_block(HINTS, 4);
	ck_assert_uint_eq(dropped_blocks(), BIT(1) | BIT(3));
	driver_free(driver);
}

TEST(test_balloon_ends_a_run_by_itself_only_if_asked_to_and_not_for_an_earlier_stop)
{
	start(0);
	say(start_run(false));
	say(VIRTIO_BALLOON_CMD_ID_STOP);
	ck_assert_uint_eq(driver_read(driver, FIELD(free_page_hint_cmd_id)), 2);

	say(start_run(true));
	start_run(true);
	say(VIRTIO_BALLOON_CMD_ID_STOP);
	ck_assert_uint_eq(driver_read(driver, FIELD(free_page_hint_cmd_id)), 4);
	say(4);
	say(VIRTIO_BALLOON_CMD_ID_STOP);
	ck_assert_uint_eq(driver_read(driver, FIELD(free_page_hint_cmd_id)),
			  VIRTIO_BALLOON_CMD_ID_DONE);
	driver_free(driver);
}
