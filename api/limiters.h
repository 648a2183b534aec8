/* Rate limiters, as the objects that have them declare them. */
#pragma once

#include "api/schema.h"
#include "devices/rate_limiter.h"

extern const struct field bucket_schema[];
extern const struct field limiter_schema[];

/* What follows the name in the row of a `struct bucket_config`, or a `struct limiter_config`. */
#define BUCKET_FIELD(type, member)                                                   \
	FIELD_OBJECT, STORED(type, member), FIELD_OPEN, MARKED(type, member.is_set), \
		.fields = bucket_schema
#define LIMITER_FIELD(type, member) \
	FIELD_OBJECT, STORED(type, member), MARKED(type, member.is_set), .fields = limiter_schema
