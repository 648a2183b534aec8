#include "base/clock.h"
#include "base/metrics.h"
#include "tests/unit/unit.h"

struct door {
	struct {
		metric knocks;
	} counts;
	metric width;
	struct metric_span open;
};

static const struct metric_field door_metrics[] = {
	METRIC_COUNTER(struct door, counts.knocks),
	METRIC_GAUGE_AS("width_cm", struct door, width),
	METRIC_SPAN(struct door, open),
	METRIC_NEVER("slams"),
	METRIC_END,
};

static void assert_total(struct door *doors, size_t count, const char *expected)
{
	struct metric_sample sample, total = { 0 };
	char text[256] = "";

	for (size_t i = 0; i < count; i++) {
		metric_sample_take(&sample, door_metrics, &doors[i]);
		metric_sample_add(&total, &sample);
	}
	metric_sample_format(&total, door_metrics, text, sizeof(text));
	ck_assert_str_eq(text, expected);
}

TEST(test_counters_and_sums_start_again_while_gauges_and_extremes_stay)
{
	struct door doors[] = { { { 1 }, 80, { 5000, 9000, 14000 } },
				{ { 2 }, 90, { 3000, 4000, 7000 } },
				{ { 0 } } };

	assert_total(doors, 3,
		     "{\"knocks\":3,\"width_cm\":170,"
		     "\"open\":{\"min_us\":3,\"max_us\":9,\"sum_us\":21},\"slams\":0}");
	assert_total(doors, 1,
		     "{\"knocks\":0,\"width_cm\":80,"
		     "\"open\":{\"min_us\":5,\"max_us\":9,\"sum_us\":0},\"slams\":0}");
}

TEST(test_spans_are_timed_only_once_that_is_asked_for)
{
	struct metric_span span = { 0 };

	metric_span_end(&span, metric_span_begin());
	ck_assert_uint_eq(span.sum_ns, 0);
	metrics_time_spans();
	metric_span_end(&span, metric_span_begin() - NS_PER_S);
	metric_span_end(&span, metric_span_begin() - 1);
	ck_assert(span.min_ns && span.min_ns < span.max_ns && span.max_ns >= NS_PER_S);
	ck_assert_uint_eq(span.sum_ns, span.min_ns + span.max_ns);
}
