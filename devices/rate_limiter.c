#include "devices/rate_limiter.h"

#include "base/clock.h"

/* Holds the product of any two 64-bit numbers, plus a third. */
typedef unsigned __int128 wide;

static bool limits(const struct bucket_config *config)
{
	return config->size && config->refill_ms;
}

void bucket_init(struct token_bucket *bucket, const struct bucket_config *config, uint64_t now_ms)
{
	*bucket = (struct token_bucket){
		.config = *config,
		.burst = config->burst,
		.tokens = config->size,
		.seen_ms = now_ms,
	};
}

static void refill(struct token_bucket *bucket, uint64_t now_ms)
{
	const struct bucket_config *config = &bucket->config;
	uint64_t elapsed_ms = now_ms - bucket->seen_ms;
	uint64_t repaid_ms = MIN(elapsed_ms, bucket->debt_ms);

	if (!limits(config) || !elapsed_ms)
		return;

	wide gained = (wide)(elapsed_ms - repaid_ms) * config->size + bucket->fraction;
	bool fills = gained / config->refill_ms >= config->size - bucket->tokens;

	bucket->seen_ms = now_ms;
	bucket->debt_ms -= repaid_ms;
	bucket->tokens = fills ? config->size : bucket->tokens + gained / config->refill_ms;
	bucket->fraction = fills ? 0 : gained % config->refill_ms;
}

uint64_t bucket_wait_ms(struct token_bucket *bucket, uint64_t amount, uint64_t now_ms)
{
	uint64_t due = amount - MIN(amount, bucket->burst);

	if (!limits(&bucket->config))
		return 0;
	refill(bucket, now_ms);
	if (bucket->debt_ms)
		return bucket->debt_ms;
	return due <= bucket->tokens || due > bucket->config.size ? 0 : BUCKET_SHORTFALL_WAIT_MS;
}

/* Takes what it can of an amount, and returns the rest. */
static uint64_t draw(uint64_t *balance, uint64_t amount)
{
	uint64_t drawn = MIN(*balance, amount);

	*balance -= drawn;
	return amount - drawn;
}

void bucket_take(struct token_bucket *bucket, uint64_t amount)
{
	const struct bucket_config *config = &bucket->config;
	uint64_t owed = draw(&bucket->tokens, draw(&bucket->burst, amount));

	if (!limits(config) || !owed)
		return;

	wide owed_ms = ((wide)owed * config->refill_ms + config->size - 1) / config->size;

	bucket->debt_ms = MIN(owed_ms + bucket->debt_ms, UINT64_MAX);
}

void limiter_config_tidy(struct limiter_config *config)
{
	config->bytes.is_set = limits(&config->bytes);
	config->ops.is_set = limits(&config->ops);
	config->is_set = config->bytes.is_set || config->ops.is_set;
}

void limiter_init(struct rate_limiter *limiter, const struct limiter_config *config,
		  void (*wake)(struct rate_limiter *limiter))
{
	*limiter = (struct rate_limiter){ .wake = wake };
	bucket_init(&limiter->bytes, &config->bytes, clock_now_ms());
	bucket_init(&limiter->ops, &config->ops, clock_now_ms());
}

static void end_wait(struct timer *timer)
{
	struct rate_limiter *limiter = container_of(timer, struct rate_limiter, wait);

	metric_count(&limiter->waits_ended);
	limiter->wake(limiter);
}

struct update {
	struct rate_limiter *limiter;
	const struct limiter_config *change;
};

static void apply_update(void *arg)
{
	struct rate_limiter *limiter = ((struct update *)arg)->limiter;
	const struct limiter_config *change = ((struct update *)arg)->change;

	if (change->bytes.is_set)
		bucket_init(&limiter->bytes, &change->bytes, clock_now_ms());
	if (change->ops.is_set)
		bucket_init(&limiter->ops, &change->ops, clock_now_ms());
	if (limiter->wait.loop)
		timer_start(&limiter->wait, limiter->wait.loop, 0, end_wait);
}

void limiter_update(struct rate_limiter *limiter, struct loop *loop, struct limiter_config *config,
		    const struct limiter_config *change)
{
	loop_call(loop, apply_update, &(struct update){ limiter, change });
	config->bytes = limiter->bytes.config;
	config->ops = limiter->ops.config;
	limiter_config_tidy(config);
}

bool limiter_allows(struct rate_limiter *limiter, struct loop *loop, uint64_t bytes)
{
	if (limiter->wait.loop)
		return false;
	if (!limits(&limiter->bytes.config) && !limits(&limiter->ops.config))
		return true;

	uint64_t now_ms = clock_now_ms();
	uint64_t bytes_ms = bucket_wait_ms(&limiter->bytes, bytes, now_ms);
	uint64_t ops_ms = bucket_wait_ms(&limiter->ops, 1, now_ms);

	if (!bytes_ms && !ops_ms)
		return true;
	metric_count(&limiter->waits_begun);
	timer_start(&limiter->wait, loop, MAX(bytes_ms, ops_ms), end_wait);
	return false;
}

void limiter_charge(struct rate_limiter *limiter, uint64_t bytes)
{
	bucket_take(&limiter->bytes, bytes);
	bucket_take(&limiter->ops, 1);
}

void limiter_stop(struct rate_limiter *limiter)
{
	timer_stop(&limiter->wait);
}

static const struct state_field bucket_config_state[] = {
	STATE_UINT(1, struct bucket_config, size),
	STATE_UINT(2, struct bucket_config, refill_ms),
	STATE_UINT(3, struct bucket_config, burst),
	STATE_END,
};

const struct state_field limiter_config_state[] = {
	STATE_STRUCT(1, struct limiter_config, bytes, bucket_config_state),
	STATE_STRUCT(2, struct limiter_config, ops, bucket_config_state),
	STATE_END,
};

static const struct state_field bucket_state[] = {
	STATE_UINT(1, struct token_bucket, burst),
	STATE_UINT(2, struct token_bucket, tokens),
	STATE_UINT(3, struct token_bucket, debt_ms),
	STATE_END,
};

const struct state_field limiter_state[] = {
	STATE_STRUCT(1, struct rate_limiter, bytes, bucket_state),
	STATE_STRUCT(2, struct rate_limiter, ops, bucket_state),
	STATE_END,
};

void limiter_prepare_save(struct rate_limiter *limiter)
{
	refill(&limiter->bytes, clock_now_ms());
	refill(&limiter->ops, clock_now_ms());
}

static bool is_possible(const struct token_bucket *bucket)
{
	const struct bucket_config *config = &bucket->config;

	return (config->size | config->refill_ms | config->burst) <= INT64_MAX &&
	       bucket->tokens <= config->size && bucket->burst <= config->burst;
}

int limiter_check_loaded(const struct rate_limiter *limiter, struct error *err)
{
	if (!is_possible(&limiter->bytes) || !is_possible(&limiter->ops))
		return error_set(err, "its rate limiter has more tokens than it can hold");
	return 0;
}
