#include "api/limiters.h"

const struct field bucket_schema[] = {
	{ "size", FIELD_UINT, STORED(struct bucket_config, size), FIELD_REQUIRED },
	{ "one_time_burst", FIELD_UINT, STORED(struct bucket_config, burst), FIELD_ZERO_IS_NULL },
	{ "refill_time", FIELD_UINT, STORED(struct bucket_config, refill_ms), FIELD_REQUIRED },
	{ 0 },
};

const struct field limiter_schema[] = {
	{ "bandwidth", BUCKET_FIELD(struct limiter_config, bytes) },
	{ "ops", BUCKET_FIELD(struct limiter_config, ops) },
	{ 0 },
};
