#include "devices/rate_limiter.h"
#include "tests/unit/unit.h"

#define NEVER_MS INT64_MAX

static struct token_bucket bucket;
static uint64_t now_ms = 1000;

static void start(uint64_t size, uint64_t refill_ms, uint64_t burst)
{
	bucket_init(&bucket, &(struct bucket_config){ true, size, refill_ms, burst }, now_ms);
}

/* Returns the wait, and takes the tokens if there is none. */
static uint64_t take(uint64_t amount)
{
	uint64_t wait_ms = bucket_wait_ms(&bucket, amount, now_ms);

	if (!wait_ms)
		bucket_take(&bucket, amount);
	return wait_ms;
}

static void assert_holds(uint64_t tokens)
{
	ck_assert_uint_eq(take(tokens), 0);
	ck_assert_uint_eq(take(1), BUCKET_SHORTFALL_WAIT_MS);
}

TEST_EACH(test_bucket_with_a_size_or_a_refill_time_of_zero_sets_no_limit, 2)
{
	start(_i, !_i, 5);
	for (int i = 0; i < 3; i++)
		ck_assert_uint_eq(take(UINT64_MAX), 0);
}

TEST(test_bucket_starts_full_refills_evenly_and_never_overfills)
{
	start(1000, 2000, 0);
	assert_holds(1000);
	now_ms += 500;
	ck_assert_uint_eq(take(251), BUCKET_SHORTFALL_WAIT_MS);
	assert_holds(250);
	now_ms += 1000000;
	assert_holds(1000);
}

TEST(test_bucket_loses_no_fraction_of_a_token_by_being_asked_often)
{
	unsigned int taken = 0;

	start(3, 1000, 0);
	assert_holds(3);
	for (int i = 0; i < 100000; i++) {
		now_ms++;
		taken += !take(1);
	}
	ck_assert_uint_eq(taken, 300);
}

TEST(test_burst_is_spent_first_and_never_comes_back)
{
	start(10, 1000, 25);
	ck_assert_uint_eq(take(20), 0);
	now_ms += 5000;
	assert_holds(15);
	now_ms += 5000;
	assert_holds(10);
}

TEST(test_request_larger_than_the_bucket_passes_and_is_paid_for_afterwards)
{
	start(100, 1000, 0);
	ck_assert_uint_eq(take(60), 0);
	ck_assert_uint_eq(take(290), 0);
	ck_assert_uint_eq(take(0), 2500);
	now_ms += 2499;
	ck_assert_uint_eq(take(290), 1);
	now_ms += 101;
	assert_holds(10);
}

TEST_EACH(test_no_mix_of_requests_beats_the_rate, 20)
{
	uint64_t seed = _i, begun_ms = now_ms, total = 0;
	uint64_t size = 1 + unit_random(&seed) % 5000, refill_ms = 1 + unit_random(&seed) % 5000;

	start(size, refill_ms, 77);
	for (int i = 0; i < 10000; i++) {
		uint64_t amount = unit_random(&seed) % (3 * size);
		uint64_t wait_ms = take(amount);

		if (!wait_ms) {
			ck_assert_uint_le(total,
					  77 + size + (now_ms - begun_ms) * size / refill_ms);
			total += amount;
		}
		now_ms += unit_random(&seed) % (wait_ms + 1) + (wait_ms == 1);
	}
	ck_assert_uint_gt(total, 100 * size);
}

TEST(test_largest_values_do_not_overflow)
{
	start(INT64_MAX, 1, INT64_MAX);
	ck_assert_uint_eq(take(INT64_MAX), 0);
	assert_holds(INT64_MAX);
	now_ms += INT64_MAX;
	assert_holds(INT64_MAX);

	start(1, NEVER_MS, 0);
	ck_assert_uint_eq(take(UINT64_MAX), 0);
	ck_assert_uint_eq(take(1), UINT64_MAX);
}

static struct loop loop;
static struct rate_limiter limiter;
static unsigned int wakes;

static void count_wake(struct rate_limiter *woken)
{
	wakes++;
}

static bool request(uint64_t bytes)
{
	bool is_allowed = limiter_allows(&limiter, &loop, bytes);

	if (is_allowed)
		limiter_charge(&limiter, bytes);
	return is_allowed;
}

static void await_wake(void)
{
	for (unsigned int before = wakes; wakes == before;)
		loop_run_once(&loop, -1);
}

TEST(test_limiter_needs_both_buckets_and_a_refusal_costs_neither)
{
	struct limiter_config config = { .bytes = { true, 100, NEVER_MS },
					 .ops = { true, 2, NEVER_MS } };

	assert_ok(loop_init(&loop, &err));
	limiter_init(&limiter, &config, count_wake);
	ck_assert(request(60) && !request(60));
	ck_assert(!request(1)); /* it is waiting */
	await_wake();
	ck_assert(request(30) && !request(1));
	ck_assert(limiter.waits_begun == 2 && limiter.waits_ended == 1);
}

TEST(test_update_restarts_the_buckets_that_it_names_and_ends_a_wait)
{
	struct limiter_config config = { .bytes = { true, 1, NEVER_MS },
					 .ops = { true, 2, NEVER_MS } };

	assert_ok(loop_init(&loop, &err));
	limiter_init(&limiter, &config, count_wake);
	ck_assert(request(1000) && !request(1));
	limiter_update(&limiter, &loop, &config, &(struct limiter_config){ .bytes.is_set = true });
	ck_assert(config.is_set && !config.bytes.is_set && config.ops.size == 2);
	await_wake();
	ck_assert(request(1000) && !request(0));
}

TEST(test_loaded_limiter_cannot_hold_more_than_its_size)
{
	limiter_init(&limiter, &(struct limiter_config){ .ops = { true, 2, 1 } }, count_wake);
	assert_ok(limiter_check_loaded(&limiter, &err));
	limiter.ops.tokens++;
	assert_refused(limiter_check_loaded(&limiter, &err), "more tokens");
}
