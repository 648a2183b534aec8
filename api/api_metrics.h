/* What is counted and timed of the API itself. */
#pragma once

#include "base/metrics.h"

struct request_counts {
	struct request_count {
		metric count;
		metric fails;
	} actions, boot_source, cpu_cfg, drive, hotplug_memory, instance_info, logger, machine_cfg,
		metrics, mmds, network, pmem, serial, vmm_version, vsock;
};

/* Of the last one that succeeded. */
struct latency {
	metric request_us;
	metric action_us; /* without reading the request */
};

extern struct api_counts {
	metric process_startup_time_us;
	metric process_startup_time_cpu_us;
	metric deprecated_http_api_calls;
	struct request_counts get, put, patch;
	struct latency full_create_snapshot, diff_create_snapshot, load_snapshot, pause_vm,
		resume_vm;
} api_counts;

/* These are by offset from a `struct request_counts`, and the other three from the whole. */
extern const struct metric_field api_get_metrics[], api_put_metrics[], api_patch_metrics[];
extern const struct metric_field api_server_metrics[], api_deprecated_metrics[],
	api_latency_metrics[];

/* As a request begins and ends. `path` is its route's. */
void api_count_request(const char *method, const char *path);
void api_count_failure(const char *method, const char *path);

struct stopwatch {
	uint64_t request_ns;
	uint64_t action_ns;
};

/* For the action of the request that was counted last. */
struct stopwatch stopwatch_start(void);
void stopwatch_record(struct stopwatch stopwatch, struct latency *latency);
