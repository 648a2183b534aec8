#include "api/api_metrics.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/text.h"

#define COUNT(subject) METRIC_COUNTER_AS(#subject "_count", struct request_counts, subject.count)
#define COUNT_AND_FAILS(subject) \
	COUNT(subject), METRIC_COUNTER_AS(#subject "_fails", struct request_counts, subject.fails)
#define LATENCY(action)                                                 \
	METRIC_GAUGE_AS(#action, struct api_counts, action.request_us), \
		METRIC_GAUGE_AS("vmm_" #action, struct api_counts, action.action_us)

struct api_counts api_counts;
static uint64_t request_ns;

/* clang-format off */
const struct metric_field api_get_metrics[] = {
	COUNT(instance_info), COUNT(machine_cfg), COUNT(mmds), COUNT(vmm_version),
	COUNT(hotplug_memory), METRIC_END
};

const struct metric_field api_put_metrics[] = {
	COUNT_AND_FAILS(actions), COUNT_AND_FAILS(boot_source), COUNT_AND_FAILS(drive),
	COUNT_AND_FAILS(logger), COUNT_AND_FAILS(machine_cfg), COUNT_AND_FAILS(cpu_cfg),
	COUNT_AND_FAILS(metrics), COUNT_AND_FAILS(network), COUNT_AND_FAILS(mmds),
	COUNT_AND_FAILS(vsock), COUNT_AND_FAILS(pmem), COUNT_AND_FAILS(serial),
	COUNT_AND_FAILS(hotplug_memory), METRIC_END
};

const struct metric_field api_patch_metrics[] = {
	COUNT_AND_FAILS(drive), COUNT_AND_FAILS(network), COUNT_AND_FAILS(machine_cfg),
	COUNT_AND_FAILS(mmds), COUNT_AND_FAILS(hotplug_memory), COUNT_AND_FAILS(pmem), METRIC_END
};

const struct metric_field api_server_metrics[] = {
	METRIC_GAUGE(struct api_counts, process_startup_time_us),
	METRIC_GAUGE(struct api_counts, process_startup_time_cpu_us),
	METRIC_END
};

const struct metric_field api_deprecated_metrics[] = {
	METRIC_COUNTER(struct api_counts, deprecated_http_api_calls), METRIC_END
};

const struct metric_field api_latency_metrics[] = {
	LATENCY(full_create_snapshot), LATENCY(diff_create_snapshot), LATENCY(load_snapshot),
	LATENCY(pause_vm), LATENCY(resume_vm), METRIC_END
};

#define SUBJECT(path, member) { path, offsetof(struct request_counts, member) }

/* A route counts for the subject that is its path, or a folder of it. */
static const struct subject {
	const char *path;
	size_t offset;
} subjects[] = {
	SUBJECT("/", instance_info),
	SUBJECT("/actions", actions),
	SUBJECT("/boot-source", boot_source),
	SUBJECT("/cpu-config", cpu_cfg),
	SUBJECT("/drives", drive),
	SUBJECT("/hotplug/memory", hotplug_memory),
	SUBJECT("/logger", logger),
	SUBJECT("/machine-config", machine_cfg),
	SUBJECT("/metrics", metrics),
	SUBJECT("/mmds", mmds),
	SUBJECT("/network-interfaces", network),
	SUBJECT("/pmem", pmem),
	SUBJECT("/serial", serial),
	SUBJECT("/version", vmm_version),
	SUBJECT("/vsock", vsock),
};
/* clang-format on */

static struct request_counts *counts_of(const char *method)
{
	if (text_equal(method, "GET"))
		return &api_counts.get;
	if (text_equal(method, "PUT"))
		return &api_counts.put;
	return text_equal(method, "PATCH") ? &api_counts.patch : NULL;
}

static struct request_count *find_count(const char *method, const char *path)
{
	struct request_counts *counts = counts_of(method);

	ARRAY_FOR_EACH(subject, subjects) {
		const char *rest = text_after(path, subject->path);

		if (counts && rest && (!*rest || *rest == '/'))
			return (struct request_count *)((char *)counts + subject->offset);
	}
	return NULL;
}

void api_count_request(const char *method, const char *path)
{
	struct request_count *requests = find_count(method, path);

	request_ns = clock_ns(CLOCK_MONOTONIC);
	if (requests)
		metric_count(&requests->count);
}

void api_count_failure(const char *method, const char *path)
{
	struct request_count *requests = find_count(method, path);

	if (requests)
		metric_count(&requests->fails);
}

struct stopwatch stopwatch_start(void)
{
	return (struct stopwatch){ request_ns, clock_ns(CLOCK_MONOTONIC) };
}

void stopwatch_record(struct stopwatch stopwatch, struct latency *latency)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	latency->request_us = div_round_up(now_ns - stopwatch.request_ns, NS_PER_US);
	latency->action_us = div_round_up(now_ns - stopwatch.action_ns, NS_PER_US);
}
