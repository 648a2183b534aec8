/*
 * Firecracker's rate limits. A token bucket is arithmetic alone, and is told the time. A limiter
 * has one bucket for bytes and one for requests, and wakes its device when a wait is over.
 */
#pragma once

#include "base/formats/state.h"
#include "base/loop.h"
#include "base/metrics.h"

#define BUCKET_SHORTFALL_WAIT_MS 100

struct bucket_config {
	bool is_set;
	uint64_t size;	    /* with this or the next at 0, there is no limit */
	uint64_t refill_ms; /* from empty to full */
	uint64_t burst;	    /* spent first, and never refilled */
};

struct token_bucket {
	struct bucket_config config;
	uint64_t burst;
	uint64_t tokens;
	uint64_t fraction; /* of a further token, out of `refill_ms` */
	uint64_t debt_ms;  /* the refilling that has been spent in advance */
	uint64_t seen_ms;
};

/* It starts full. All zeroes is a bucket with no limit. */
void bucket_init(struct token_bucket *bucket, const struct bucket_config *config, uint64_t now_ms);
/* 0 if that much may be taken now. More than it can ever hold may, unless it is in debt. */
uint64_t bucket_wait_ms(struct token_bucket *bucket, uint64_t amount, uint64_t now_ms);
/* What it does not have, it owes. */
void bucket_take(struct token_bucket *bucket, uint64_t amount);

struct limiter_config {
	bool is_set;
	struct bucket_config bytes;
	struct bucket_config ops;
};

extern const struct state_field limiter_config_state[];

/* Leaves only the buckets that limit something set, and the whole only if one of them is. */
void limiter_config_tidy(struct limiter_config *config);

/* It belongs to its device's thread. */
struct rate_limiter {
	struct token_bucket bytes;
	struct token_bucket ops;
	struct timer wait;
	void (*wake)(struct rate_limiter *limiter);
	metric waits_begun;
	metric waits_ended;
};

void limiter_init(struct rate_limiter *limiter, const struct limiter_config *config,
		  void (*wake)(struct rate_limiter *limiter));
/*
 * From any thread. Each bucket that `change` has set starts again, full, and is noted in `config`.
 * A wait is cut short, since it may no longer be due.
 */
void limiter_update(struct rate_limiter *limiter, struct loop *loop, struct limiter_config *config,
		    const struct limiter_config *change);

/* Whether one request of that size may go ahead. If not, wake() will be run on the loop. */
MUST_CHECK bool limiter_allows(struct rate_limiter *limiter, struct loop *loop, uint64_t bytes);
/* Pays for a request that was allowed, even if it has turned out larger. */
void limiter_charge(struct rate_limiter *limiter, uint64_t bytes);
/* Cancels the wake-up. Debts remain. */
void limiter_stop(struct rate_limiter *limiter);

/* What is left in the buckets. No time passes for them between a save and a load. */
extern const struct state_field limiter_state[];
void limiter_prepare_save(struct rate_limiter *limiter);
MUST_CHECK int limiter_check_loaded(const struct rate_limiter *limiter, struct error *err);
