/*
 * Counts of what the monitor does. Their owner embeds them in a struct, and describes that with one
 * table, which becomes a group in each line of metrics. Any thread may count. Nothing here
 * allocates or takes a lock, so that a fatal signal's handler can write a last line.
 *
 *	static const struct metric_field door_metrics[] = {
 *		METRIC_COUNTER(struct door, metrics.knocks),
 *		METRIC_NEVER("slams"),
 *		METRIC_END,
 *	};
 */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

#define METRIC_FIELDS_MAX 32 /* in one table */

typedef _Atomic uint64_t metric;

/* How long something takes. The extremes are of all time, and the sum is a counter. */
struct metric_span {
	metric min_ns;
	metric max_ns;
	metric sum_ns;
};

static inline void metric_add(metric *counter, uint64_t amount)
{
	atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline void metric_count(metric *counter)
{
	metric_add(counter, 1);
}

/* Reading the clock has a cost, so spans are timed only after this. Call it before any thread. */
void metrics_time_spans(void);
uint64_t metric_span_begin(void);
void metric_span_end(struct metric_span *span, uint64_t begun);

enum metric_kind {
	METRIC_KIND_COUNTER, /* reported as the change since the last line */
	METRIC_KIND_GAUGE,   /* set by assignment, and reported as it stands */
	METRIC_KIND_SPAN,
};

struct metric_field {
	const char *name; /* the key is what follows the last dot */
	enum metric_kind kind;
	bool is_stored;
	uint32_t offset;
};

/* clang-format off */
#define METRIC_FIELD(name, kind, stored_as, type, member) \
	{ name, kind, true, _Generic(&((type *)0)->member, stored_as *: offsetof(type, member)) }
#define METRIC_COUNTER(type, member) METRIC_COUNTER_AS(#member, type, member)
#define METRIC_COUNTER_AS(name, type, member) \
	METRIC_FIELD(name, METRIC_KIND_COUNTER, metric, type, member)
#define METRIC_GAUGE(type, member) METRIC_GAUGE_AS(#member, type, member)
#define METRIC_GAUGE_AS(name, type, member) \
	METRIC_FIELD(name, METRIC_KIND_GAUGE, metric, type, member)
#define METRIC_SPAN(type, member) METRIC_SPAN_AS(#member, type, member)
#define METRIC_SPAN_AS(name, type, member) \
	METRIC_FIELD(name, METRIC_KIND_SPAN, struct metric_span, type, member)
/* One of Firecracker's keys, for something that cannot happen here. */
#define METRIC_NEVER(name) { name, METRIC_KIND_COUNTER }
#define METRIC_NEVER_SPAN(name) { name, METRIC_KIND_SPAN }
#define METRIC_END { 0 }
/* clang-format on */

/* What a table's fields came to, in its order. All zeroes is a sample of nothing. */
struct metric_sample {
	struct metric_value {
		uint64_t amount;
		uint64_t min_ns;
		uint64_t max_ns;
	} values[METRIC_FIELDS_MAX];
};

/* Reads an object's metrics, and starts its counters again from zero. */
void metric_sample_take(struct metric_sample *sample, const struct metric_field *table,
			void *object);
void metric_sample_add(struct metric_sample *total, const struct metric_sample *sample);
/* Appends the sample to a string, as a JSON object. */
void metric_sample_format(const struct metric_sample *sample, const struct metric_field *table,
			  char *text, size_t size);
