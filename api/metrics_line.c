#include "api/metrics_line.h"

#include <elf.h>
#include <inttypes.h>

#include "api/api_metrics.h"
#include "api/signals.h"
#include "base/clock.h"
#include "base/text.h"
#include "devices/i8042.h"
#include "devices/mmds.h"
#include "devices/pl031.h"
#include "devices/serial.h"
#include "vmm/arch.h"

#define append(line, ...) text_append(line, METRICS_LINE_SIZE, __VA_ARGS__)

/* clang-format off */
/* These count MSI-X messages, which only PCI has. */
static const struct metric_field interrupt_metrics[] = {
	METRIC_NEVER("triggers"), METRIC_NEVER("config_updates"), METRIC_END
};

static const struct metric_field memory_hotplug_metrics[] = {
	METRIC_NEVER("activate_fails"), METRIC_NEVER("queue_event_fails"),
	METRIC_NEVER("queue_event_count"), METRIC_NEVER_SPAN("plug_agg"), METRIC_NEVER("plug_count"),
	METRIC_NEVER("plug_bytes"), METRIC_NEVER("plug_fails"), METRIC_NEVER_SPAN("unplug_agg"),
	METRIC_NEVER("unplug_count"), METRIC_NEVER("unplug_bytes"), METRIC_NEVER("unplug_fails"),
	METRIC_NEVER("unplug_discard_fails"), METRIC_NEVER_SPAN("unplug_all_agg"),
	METRIC_NEVER("unplug_all_count"), METRIC_NEVER("unplug_all_fails"),
	METRIC_NEVER_SPAN("state_agg"), METRIC_NEVER("state_count"), METRIC_NEVER("state_fails"),
	METRIC_END
};

static const struct metric_field pmem_metrics[] = {
	METRIC_NEVER("activate_fails"), METRIC_NEVER("cfg_fails"), METRIC_NEVER("event_fails"),
	METRIC_NEVER("queue_event_count"), METRIC_NEVER("rate_limiter_throttled_events"),
	METRIC_NEVER("rate_limiter_event_count"), METRIC_END
};

static const struct metric_field logger_metrics[] = {
	METRIC_COUNTER(struct log_counts, missed_metrics_count),
	METRIC_COUNTER(struct log_counts, metrics_fails),
	METRIC_COUNTER(struct log_counts, missed_log_count),
	METRIC_COUNTER(struct log_counts, rate_limited_log_count),
	METRIC_END
};
/* clang-format on */

/* The groups that the process has one of. */
static const struct group {
	const char *key;
	const struct metric_field *table;
	void *counts;	      /* NULL for a part that hutch does not have */
	uint32_t elf_machine; /* if Firecracker has the group on one architecture only */
} groups[] = {
	{ "api_server", api_server_metrics, &api_counts },
	{ "deprecated_api", api_deprecated_metrics, &api_counts },
	{ "get_api_requests", api_get_metrics, &api_counts.get },
	{ "i8042", i8042_metrics, &i8042_counts },
	{ "interrupts", interrupt_metrics },
	{ "latencies_us", api_latency_metrics, &api_counts },
	{ "logger", logger_metrics, &log_counts },
	{ "memory_hotplug", memory_hotplug_metrics },
	{ "mmds", mmds_metrics, &mmds_counts },
	{ "patch_api_requests", api_patch_metrics, &api_counts.patch },
	{ "pmem", pmem_metrics },
	{ "put_api_requests", api_put_metrics, &api_counts.put },
	{ "rtc", pl031_metrics, &pl031_counts, EM_AARCH64 },
	{ "seccomp", signal_seccomp_metrics, &signal_counts },
	{ "signals", signal_metrics, &signal_counts },
	{ "uart", serial_metrics, &serial_counts },
	{ "vcpu", vcpu_metrics, &vcpu_counts },
	{ "vmm", signal_panic_metrics, &signal_counts },
};

/* Each is the sum over the devices of a kind. A device that has an id gets KEY_ID as well. */
static const struct device_group {
	const char *key;
	const struct metric_field *table;
	enum device_kind kind;
} device_groups[] = {
	{ "balloon", balloon_metrics, DEVICE_BALLOON }, { "block", blk_metrics, DEVICE_BLK },
	{ "entropy", rng_metrics, DEVICE_RNG },		{ "net", net_metrics, DEVICE_NET },
	{ "vsock", vsock_metrics, DEVICE_VSOCK },
};

/* An id from a config file can hold anything. */
static void append_key(char *line, const char *key, const char *id)
{
	append(line, ",\"%s%s", key, *id ? "_" : "");
	for (const unsigned char *c = (const unsigned char *)id; *c; c++)
		append(line, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
	append(line, "\":");
}

static void append_group(char *line, const struct group *group)
{
	struct metric_sample sample;

	metric_sample_take(&sample, group->table, group->counts);
	append_key(line, group->key, "");
	metric_sample_format(&sample, group->table, line, METRICS_LINE_SIZE);
}

static void append_devices(char *line, const struct device_group *group,
			   const struct monitor *monitor)
{
	/* Until the machine starts, a signal may find the list of devices half changed. */
	unsigned int count = monitor->vm ? monitor->spec.device_count : 0;
	struct metric_sample sample, total = { 0 };

	for (unsigned int i = 0; i < count; i++) {
		const struct spec_device *device = monitor->spec.devices[i];
		const char *id = spec_device_id(&device->config);

		if (device->config.kind != group->kind)
			continue;
		metric_sample_take(&sample, group->table, device->dev);
		metric_sample_add(&total, &sample);
		if (!*id)
			continue;
		append_key(line, group->key, id);
		metric_sample_format(&sample, group->table, line, METRICS_LINE_SIZE);
	}
	append_key(line, group->key, "");
	metric_sample_format(&total, group->table, line, METRICS_LINE_SIZE);
}

size_t metrics_line_format(const struct monitor *monitor, char line[METRICS_LINE_SIZE])
{
	text_format(line, METRICS_LINE_SIZE, "{\"utc_timestamp_ms\":%" PRIu64,
		    clock_ns(CLOCK_REALTIME) / NS_PER_MS);
	ARRAY_FOR_EACH(group, groups)
		if (!group->elf_machine || group->elf_machine == arch_layout.elf_machine)
			append_group(line, group);
	ARRAY_FOR_EACH(group, device_groups)
		append_devices(line, group, monitor);
	append(line, "}\n");
	return strlen(line);
}
