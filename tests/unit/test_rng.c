#include "devices/rng.h"
#include "tests/unit/driver.h"

static struct driver *driver;

static void start(void)
{
	driver = driver_attach(rng_open(&(struct rng_config){ 0 }, &err));
	driver_start(driver, 0);
}

static uint32_t request(const struct driver_buffer *buffers, size_t count)
{
	driver_add(driver, 0, buffers, count);
	driver_kick(driver, 0);
	return driver_wait_used(driver, 0).len;
}

static size_t count_values(const uint8_t *bytes, size_t length)
{
	size_t count = 0;

	for (int value = 0; value < 256; value++)
		count += memchr(bytes, value, length) != NULL;
	return count;
}

TEST(test_rng_fills_the_writable_buffers_and_nothing_else)
{
	start();
	uint8_t *bytes = driver_alloc(driver, 4000);
	struct driver_buffer buffers[] = { { bytes, 1000 },
					   { bytes + 1000, 1000, true },
					   { bytes + 2000, 1000, true } };

	ck_assert_uint_eq(request(buffers, 3), 2000);
	for (int part = 0; part < 4; part++)
		ck_assert_int_eq(count_values(bytes + 1000 * part, 1000) > 200,
				 part == 1 || part == 2);
	ck_assert_uint_eq(request(buffers, 1), 0);
	driver_free(driver);
}

TEST(test_rng_gives_at_most_64_kib_at_once)
{
	start();
	uint8_t *bytes = driver_alloc(driver, MIB);

	ck_assert_uint_eq(request(&(struct driver_buffer){ bytes, MIB, true }, 1), 64 * KIB);
	ck_assert_uint_gt(count_values(bytes + 63 * KIB, KIB), 200);
	ck_assert_uint_eq(count_values(bytes + 64 * KIB, MIB - 64 * KIB), 1);
}

TEST(test_rng_goes_on_with_new_bytes_after_a_load)
{
	start();
	uint8_t *bytes = driver_alloc(driver, 64);

	ck_assert_uint_eq(request(&(struct driver_buffer){ bytes, 32, true }, 1), 32);
	driver_migrate(driver, rng_open(&(struct rng_config){ 0 }, &err));
	ck_assert_uint_eq(request(&(struct driver_buffer){ bytes + 32, 32, true }, 1), 32);
	ck_assert_mem_ne(bytes, bytes + 32, 32);
}
