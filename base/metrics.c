#include "base/metrics.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static bool spans_are_timed;

void metrics_time_spans(void)
{
	spans_are_timed = true;
}

uint64_t metric_span_begin(void)
{
	return spans_are_timed ? clock_ns(CLOCK_MONOTONIC) : 0;
}

/* A minimum of zero stands for none yet. */
static bool is_new_minimum(uint64_t value, uint64_t minimum)
{
	return value && (!minimum || value < minimum);
}

void metric_span_end(struct metric_span *span, uint64_t begun)
{
	if (!begun)
		return;

	uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - begun;
	uint64_t min_ns = span->min_ns, max_ns = span->max_ns;

	metric_add(&span->sum_ns, took_ns);
	while (is_new_minimum(took_ns, min_ns) &&
	       !atomic_compare_exchange_weak(&span->min_ns, &min_ns, took_ns))
		continue;
	while (took_ns > max_ns && !atomic_compare_exchange_weak(&span->max_ns, &max_ns, took_ns))
		continue;
}

static struct metric_value take_value(enum metric_kind kind, void *stored)
{
	struct metric_span *span = stored;
	metric *number = stored;

	if (kind == METRIC_KIND_SPAN)
		return (struct metric_value){ atomic_exchange(&span->sum_ns, 0), span->min_ns,
					      span->max_ns };
	if (kind == METRIC_KIND_GAUGE)
		return (struct metric_value){ *number };
	return (struct metric_value){ atomic_exchange(number, 0) };
}

void metric_sample_take(struct metric_sample *sample, const struct metric_field *table,
			void *object)
{
	*sample = (struct metric_sample){ 0 };
	for (size_t i = 0; table[i].name; i++) {
		assert(i < METRIC_FIELDS_MAX);
		if (table[i].is_stored)
			sample->values[i] =
				take_value(table[i].kind, (char *)object + table[i].offset);
	}
}

void metric_sample_add(struct metric_sample *total, const struct metric_sample *sample)
{
	const struct metric_value *value = sample->values;

	ARRAY_FOR_EACH(sum, total->values) {
		sum->amount += value->amount;
		sum->max_ns = MAX(sum->max_ns, value->max_ns);
		if (is_new_minimum(value->min_ns, sum->min_ns))
			sum->min_ns = value->min_ns;
		value++;
	}
}

static void format_value(enum metric_kind kind, const struct metric_value *value, char *text,
			 size_t size)
{
	if (kind != METRIC_KIND_SPAN)
		text_append(text, size, "%" PRIu64, value->amount);
	else
		text_append(text, size,
			    "{\"min_us\":%" PRIu64 ",\"max_us\":%" PRIu64 ",\"sum_us\":%" PRIu64
			    "}",
			    value->min_ns / NS_PER_US, value->max_ns / NS_PER_US,
			    value->amount / NS_PER_US);
}

void metric_sample_format(const struct metric_sample *sample, const struct metric_field *table,
			  char *text, size_t size)
{
	text_append(text, size, "{");
	for (size_t i = 0; table[i].name; i++) {
		const char *dot = strrchr(table[i].name, '.');

		text_append(text, size, "%s\"%s\":", i ? "," : "", dot ? dot + 1 : table[i].name);
		format_value(table[i].kind, &sample->values[i], text, size);
	}
	text_append(text, size, "}");
}
