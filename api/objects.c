#include "api/objects.h"

#include <string.h>

#include "api/limiters.h"
#include "api/logger.h"
#include "api/metrics.h"

/* clang-format off */
static const struct choice huge_page_sizes[] = {
	{ "None", HUGE_PAGES_NONE }, { "2M", HUGE_PAGES_2M },
	{ "Transparent", HUGE_PAGES_TRANSPARENT }, { 0 }
};

static const struct choice cpu_templates[] = {
	{ "None", 0 }, { "C3", 1 }, { "T2", 2 }, { "T2S", 3 }, { "T2CL", 4 }, { "T2A", 5 },
	{ "V1N1", 6 }, { 0 }
};

static const struct field machine_schema[] = {
	{ "vcpu_count", FIELD_UINT, STORED(struct machine_config, vcpu_count), FIELD_REQUIRED,
	  .min = 1, .max = VM_VCPUS_MAX },
	{ "mem_size_mib", FIELD_UINT, STORED(struct machine_config, mem_size_mib), FIELD_REQUIRED,
	  .min = 1, .max = MEM_SIZE_MAX_MIB },
	{ "smt", FIELD_BOOL, STORED(struct machine_config, smt), FIELD_NOT_NULL },
	{ "track_dirty_pages", FIELD_BOOL, STORED(struct machine_config, track_dirty_pages),
	  FIELD_NOT_NULL },
	{ "huge_pages", FIELD_CHOICE, STORED(struct machine_config, huge_pages), FIELD_NOT_NULL,
	  .choices = huge_page_sizes },
	{ "cpu_template", FIELD_CHOICE, .flags = FIELD_DEPRECATED, .choices = cpu_templates,
	  .unbuilt = "a static CPU template" },
	{ 0 }
};

static const struct field boot_source_schema[] = {
	{ "kernel_image_path", FIELD_STRING, STORED(struct boot_config, kernel_path),
	  FIELD_REQUIRED },
	{ "initrd_path", FIELD_STRING, STORED(struct boot_config, initrd_path), FIELD_ZERO_IS_NULL,
	  .min = 1 },
	{ "boot_args", FIELD_STRING, STORED(struct boot_config, args),
	  MARKED(struct boot_config, has_args) },
	{ 0 }
};

static const struct choice cache_types[] = {
	{ "Unsafe", BLK_CACHE_UNSAFE }, { "Writeback", BLK_CACHE_WRITEBACK }, { 0 }
};

static const struct choice io_engines[] = {
	{ "Sync", BLK_ENGINE_SYNC }, { "Async", BLK_ENGINE_ASYNC }, { 0 }
};

const struct field layer_path = {
	"", FIELD_STRING, .flags = FIELD_REQUIRED, .min = 1, .max = PATH_MAX - 1
};

static const struct field drive_schema[] = {
	{ "drive_id", FIELD_STRING, STORED(struct device_config, blk.id), FIELD_REQUIRED, .min = 1 },
	{ "partuuid", FIELD_STRING, STORED(struct device_config, blk.partuuid), FIELD_ZERO_IS_NULL },
	{ "is_root_device", FIELD_BOOL, STORED(struct device_config, blk.is_root), FIELD_REQUIRED },
	{ "cache_type", FIELD_CHOICE, STORED(struct device_config, blk.cache), FIELD_NOT_NULL,
	  .choices = cache_types },
	{ "is_read_only", FIELD_BOOL, STORED(struct device_config, blk.read_only) },
	{ "path_on_host", FIELD_STRING, STORED(struct device_config, blk.path), FIELD_REQUIRED,
	  .min = 1 },
	{ "layers", FIELD_TEXT_LIST, STORED(struct device_config, blk.layers), .max = LAYERS_MAX,
	  .fields = &layer_path },
	{ "rate_limiter", LIMITER_FIELD(struct device_config, blk.limits) },
	{ "io_engine", FIELD_CHOICE, STORED(struct device_config, blk.engine),
	  .choices = io_engines },
	{ "socket", FIELD_STRING, .min = 1, .unbuilt = "a vhost-user drive" },
	{ 0 }
};

static const struct field interface_schema[] = {
	{ "iface_id", FIELD_STRING, STORED(struct device_config, net.id), FIELD_REQUIRED, .min = 1 },
	{ "host_dev_name", FIELD_STRING, STORED(struct device_config, net.tap_name), FIELD_REQUIRED,
	  .min = 1 },
	{ "guest_mac", FIELD_MAC, STORED(struct device_config, net.mac.bytes),
	  MARKED(struct device_config, net.mac.is_set) },
	{ "mtu", FIELD_UINT, STORED(struct device_config, net.mtu), FIELD_ZERO_IS_NULL, .min = 68 },
	{ "rx_rate_limiter", LIMITER_FIELD(struct device_config, net.rx_limits) },
	{ "tx_rate_limiter", LIMITER_FIELD(struct device_config, net.tx_limits) },
	{ 0 }
};

static const struct field vsock_schema[] = {
	{ "guest_cid", FIELD_UINT, STORED(struct device_config, vsock.guest_cid), FIELD_REQUIRED },
	{ "uds_path", FIELD_STRING, STORED(struct device_config, vsock.uds_path), FIELD_REQUIRED,
	  .min = 1 },
	{ "vsock_id", FIELD_STRING, .flags = FIELD_DEPRECATED },
	{ 0 }
};

static const struct field entropy_schema[] = {
	{ "rate_limiter", LIMITER_FIELD(struct device_config, rng.limits) },
	{ 0 }
};

static const struct field logger_schema[] = {
	{ "log_path", FIELD_STRING, STORED(struct logger_config, path), .min = 1 },
	{ "level", FIELD_CHOICE, STORED(struct logger_config, level), FIELD_ANY_CASE,
	  .initial = LOG_INFO, .choices = logger_levels },
	{ "show_level", FIELD_BOOL, STORED(struct logger_config, show_level),
	  MARKED(struct logger_config, has_show_level) },
	{ "show_log_origin", FIELD_BOOL, STORED(struct logger_config, show_origin),
	  MARKED(struct logger_config, has_show_origin) },
	{ "module", FIELD_STRING, STORED(struct logger_config, module),
	  MARKED(struct logger_config, has_module) },
	{ 0 }
};

enum action { ACTION_START, ACTION_FLUSH_METRICS, ACTION_CTRL_ALT_DEL };

static const struct choice actions[] = {
	{ "InstanceStart", ACTION_START },
	{ "FlushMetrics", ACTION_FLUSH_METRICS },
	{ "SendCtrlAltDel", ACTION_CTRL_ALT_DEL },
	{ 0 }
};

static const struct field action_schema[] = {
	{ "action_type", FIELD_CHOICE, .size = sizeof(enum action), FIELD_REQUIRED,
	  .choices = actions },
	{ 0 }
};

static const struct choice pause_states[] = { { "Paused", true }, { "Resumed", false }, { 0 } };

static const struct field vm_state_schema[] = {
	{ "state", FIELD_CHOICE, .size = sizeof(bool), FIELD_REQUIRED, .choices = pause_states },
	{ 0 }
};
/* clang-format on */

static int apply_machine(struct monitor *monitor, void *config, struct error *err)
{
	monitor->is_configured = true;
	return spec_set_machine(&monitor->spec, config, err);
}

static const void *find_machine(const struct monitor *monitor, unsigned int index)
{
	return index ? NULL : &monitor->spec.machine;
}

const struct api_object machine_object = { machine_schema, sizeof(struct machine_config),
					   apply_machine, find_machine };

static int apply_boot_source(struct monitor *monitor, void *config, struct error *err)
{
	monitor->is_configured = true;
	return spec_set_boot(&monitor->spec, config, err);
}

static const void *find_boot_source(const struct monitor *monitor, unsigned int index)
{
	return index ? NULL : &monitor->spec.boot;
}

const struct api_object boot_source_object = { boot_source_schema, sizeof(struct boot_config),
					       apply_boot_source, find_boot_source };

int object_put_device(struct monitor *monitor, enum device_kind kind, struct device_config *config,
		      struct error *err)
{
	monitor->is_configured = true;
	config->kind = kind;
	return spec_put_device(&monitor->spec, config, err);
}

const void *object_find_device(const struct vm_spec *spec, enum device_kind kind,
			       unsigned int index)
{
	for (unsigned int i = 0; i < spec->device_count; i++)
		if (spec->devices[i]->config.kind == kind && index-- == 0)
			return &spec->devices[i]->config;
	return NULL;
}

DEVICE_OBJECT(drive, DEVICE_BLK);
DEVICE_OBJECT(interface, DEVICE_NET);
DEVICE_OBJECT(vsock, DEVICE_VSOCK);
DEVICE_OBJECT(entropy, DEVICE_RNG);

static int apply_logger(struct monitor *monitor, void *config, struct error *err)
{
	return logger_update(config, err);
}

const struct api_object logger_object = { logger_schema, sizeof(struct logger_config),
					  apply_logger };

static int apply_action(struct monitor *monitor, void *value, struct error *err)
{
	enum action action = *(enum action *)value;

	if (action == ACTION_START)
		return monitor_boot(monitor, err);
	if (monitor_check_phase(monitor, AFTER_BOOT, err) < 0)
		return -1;
	if (action == ACTION_FLUSH_METRICS)
		return metrics_flush(err);
	return vm_press_ctrl_alt_del(monitor->vm, err);
}

const struct api_object action_object = { action_schema, sizeof(enum action), apply_action };

static int apply_vm_state(struct monitor *monitor, void *paused, struct error *err)
{
	struct stopwatch stopwatch = stopwatch_start();

	vm_set_paused(monitor->vm, *(bool *)paused);
	stopwatch_record(stopwatch, *(bool *)paused ? &api_counts.pause_vm : &api_counts.resume_vm);
	return 0;
}

const struct api_object vm_state_object = { vm_state_schema, sizeof(bool), apply_vm_state };

/* A value, behind what it takes to free it. */
struct held_value {
	const struct field *schema;
	_Alignas(max_align_t) char bytes[];
};

void object_free_value(void **value)
{
	if (!*value)
		return;

	struct held_value *held = (void *)((char *)*value - offsetof(struct held_value, bytes));

	schema_release(held->schema, held->bytes);
	free(held);
}

void *object_read(const struct api_object *object, const struct monitor *monitor,
		  struct schema_reader *reader, json_t *json, const char *place, struct error *err)
{
	struct held_value *held = calloc(1, sizeof(*held) + object->size);

	if (!held) {
		error_errno(err, "cannot hold the request");
		return NULL;
	}
	held->schema = object->schema;

	AUTO_VALUE void *value = held->bytes;

	reader->is_open = object->is_open;
	if (reader->merges)
		memcpy(value, object->find(monitor, 0), object->size);
	if (schema_read(reader, object->schema, json, place, value, err) < 0)
		return NULL;
	return take_pointer(&value);
}
