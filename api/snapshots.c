#include "api/snapshots.h"

#include "api/metrics.h"
#include "base/formats/json_text.h"
#include "vmm/snapshot.h"

/* Firecracker has two spellings for two of the settings. */
struct load_request {
	bool has_backend;
	bool has_file_path;
	bool diffs_enabled;
	bool resume;
	char file_path[PATH_MAX];
	struct snapshot_source source;
};

/* clang-format off */
static const struct choice snapshot_types[] = {
	{ "Full", SNAPSHOT_FULL }, { "Diff", SNAPSHOT_DIFF }, { 0 }
};

static const struct field freeze_schema[] = {
	{ "drive_id", FIELD_STRING, STORED(struct freeze_request, id), FIELD_REQUIRED, .min = 1 },
	{ "top_layer", FIELD_STRING, STORED(struct freeze_request, top_layer), FIELD_REQUIRED,
	  .min = 1 },
	{ 0 }
};

static const struct field freeze = {
	"", FIELD_OBJECT, .size = sizeof(struct freeze_request), FIELD_REQUIRED,
	.fields = freeze_schema
};

static const struct field create_schema[] = {
	{ "snapshot_type", FIELD_CHOICE, STORED(struct snapshot_target, type), FIELD_NOT_NULL,
	  .choices = snapshot_types },
	{ "snapshot_path", FIELD_STRING, STORED(struct snapshot_target, state_path), FIELD_REQUIRED,
	  .min = 1 },
	{ "mem_file_path", FIELD_STRING, STORED(struct snapshot_target, memory_path), .min = 1 },
	{ "live", FIELD_BOOL, STORED(struct snapshot_target, live) },
	{ "drives", FIELD_ARRAY, STORED(struct snapshot_target, freezes),
	  COUNTED(struct snapshot_target, freeze_count), .fields = &freeze },
	{ 0 }
};

static const struct choice backend_types[] = {
	{ "File", MEMORY_BACKEND_FILE }, { "Uffd", MEMORY_BACKEND_UFFD }, { 0 }
};

/* These two nest in JSON alone: their offsets are within the whole request. */
static const struct field backend_schema[] = {
	{ "backend_type", FIELD_CHOICE, STORED(struct load_request, source.backend), FIELD_REQUIRED,
	  .choices = backend_types },
	{ "backend_path", FIELD_STRING, STORED(struct load_request, source.memory_path),
	  FIELD_REQUIRED, .min = 1 },
	{ "use_memfd", FIELD_BOOL, .unbuilt = "RAM in a memfd" },
	{ "use_sync_wp", FIELD_BOOL, .unbuilt = "synchronous write protection" },
	{ 0 }
};

static const struct field vsock_override_schema[] = {
	{ "uds_path", FIELD_STRING, STORED(struct load_request, source.vsock_path), FIELD_REQUIRED,
	  .min = 1 },
	{ 0 }
};

static const struct field net_override_schema[] = {
	{ "iface_id", FIELD_STRING, STORED(struct net_override, id), FIELD_REQUIRED, .min = 1 },
	{ "host_dev_name", FIELD_STRING, STORED(struct net_override, tap_name), FIELD_REQUIRED,
	  .min = 1 },
	{ 0 }
};

static const struct field net_override = {
	"", FIELD_OBJECT, .size = sizeof(struct net_override), FIELD_REQUIRED | FIELD_OPEN,
	.fields = net_override_schema
};

static const struct field drive_override_schema[] = {
	{ "drive_id", FIELD_STRING, STORED(struct drive_override, id), FIELD_REQUIRED, .min = 1 },
	{ "path_on_host", FIELD_STRING, STORED(struct drive_override, path), .min = 1 },
	{ "layers", FIELD_TEXT_LIST, STORED(struct drive_override, layers),
	  MARKED(struct drive_override, has_layers), .max = LAYERS_MAX, .fields = &layer_path },
	{ "top_layer", FIELD_STRING, STORED(struct drive_override, top_layer), .min = 1 },
	{ "flattened", FIELD_BOOL, STORED(struct drive_override, is_flattened) },
	{ 0 }
};

static const struct field drive_override = {
	"", FIELD_OBJECT, .size = sizeof(struct drive_override), FIELD_REQUIRED,
	.fields = drive_override_schema
};

static const struct choice huge_page_sizes[] = {
	{ "Snapshot", HUGE_PAGES_AS_SAVED }, { "None", HUGE_PAGES_NONE }, { "2M", HUGE_PAGES_2M },
	{ "Transparent", HUGE_PAGES_TRANSPARENT }, { 0 }
};

static const struct field load_schema[] = {
	{ "snapshot_path", FIELD_STRING, STORED(struct load_request, source.state_path),
	  FIELD_REQUIRED, .min = 1 },
	{ "mem_file_path", FIELD_STRING, STORED(struct load_request, file_path), FIELD_DEPRECATED,
	  MARKED(struct load_request, has_file_path), .min = 1 },
	{ "mem_backend", FIELD_OBJECT, .size = sizeof(struct load_request),
	  MARKED(struct load_request, has_backend), .fields = backend_schema },
	{ "track_dirty_pages", FIELD_BOOL, STORED(struct load_request, source.track_dirty_pages) },
	{ "enable_diff_snapshots", FIELD_BOOL, STORED(struct load_request, diffs_enabled),
	  FIELD_DEPRECATED },
	{ "resume_vm", FIELD_BOOL, STORED(struct load_request, resume) },
	{ "network_overrides", FIELD_ARRAY, STORED(struct load_request, source.net_overrides),
	  COUNTED(struct load_request, source.net_override_count), .fields = &net_override },
	{ "vsock_override", FIELD_OBJECT, .size = sizeof(struct load_request), FIELD_OPEN,
	  .fields = vsock_override_schema },
	{ "clock_realtime", FIELD_BOOL, STORED(struct load_request, source.advance_clock) },
	{ "huge_pages", FIELD_CHOICE, STORED(struct load_request, source.huge_pages),
	  .initial = HUGE_PAGES_AS_SAVED, .choices = huge_page_sizes },
	{ "drive_overrides", FIELD_ARRAY, STORED(struct load_request, source.drive_overrides),
	  COUNTED(struct load_request, source.drive_override_count), .fields = &drive_override },
	{ 0 }
};
/* clang-format on */

/* In the form of an override. The drive's new top layer is no part of the snapshot. */
static json_t *report_drive(const struct blk_config *drive, const struct snapshot_target *target)
{
	AUTO_JSON json_t *layers = json_array();

	TEXT_LIST_FOR_EACH(path, &drive->layers)
		if (json_array_append_new(layers, json_from_text(path)) < 0)
			return NULL;
	if (snapshot_new_top_layer(target, drive->id))
		json_array_remove(layers, json_array_size(layers) - 1);
	return json_pack("{so so sO}", "drive_id", json_from_text(drive->id), "path_on_host",
			 json_from_text(drive->path), "layers", layers);
}

static json_t *report_files(const struct snapshot_result *result)
{
	const struct snapshot_target *target = result->target;
	AUTO_JSON json_t *drives = json_array();

	for (unsigned int i = 0; i < result->spec->device_count; i++) {
		const struct device_config *config = &result->spec->devices[i]->config;

		if (config->kind == DEVICE_BLK &&
		    json_array_append_new(drives, report_drive(&config->blk, target)) < 0)
			return NULL;
	}
	return json_pack("{ss ss* sO sI}", "snapshot_path", target->state_path, "mem_file_path",
			 target->memory_path[0] ? target->memory_path : NULL, "drives", drives,
			 "pause_us", (json_int_t)result->pause_us);
}

static void reply_to_create(void *arg, const struct snapshot_result *result)
{
	struct reply *reply = arg;

	if (!result->err)
		stopwatch_record(reply->stopwatch, result->target->type == SNAPSHOT_DIFF ?
							   &api_counts.diff_create_snapshot :
							   &api_counts.full_create_snapshot);
	if (!result->err && (result->target->live || result->target->freeze_count))
		reply->body = report_files(result);
	reply->send(reply, result->err);
}

static void begin_create(struct monitor *monitor, void *target, struct reply *reply)
{
	reply->stopwatch = stopwatch_start();
	snapshot_save(monitor->vm, target, reply_to_create, reply);
}

const struct api_object snapshot_create_object = { create_schema, sizeof(struct snapshot_target),
						   .begin = begin_create };

static int apply_load(struct monitor *monitor, void *value, struct error *err)
{
	struct load_request *request = value;
	struct snapshot_source *source = &request->source;
	struct stopwatch stopwatch = stopwatch_start();

	if (request->has_backend == request->has_file_path)
		return error_set(err, "give exactly one of mem_backend and mem_file_path");
	if (request->has_file_path)
		memcpy(source->memory_path, request->file_path, sizeof(source->memory_path));
	source->track_dirty_pages |= request->diffs_enabled;

	if (snapshot_check_source(source, err) < 0 || monitor_restore(monitor, source, err) < 0)
		return -1;
	vm_set_paused(monitor->vm, !request->resume);
	stopwatch_record(stopwatch, &api_counts.load_snapshot);
	metrics_start();
	return 0;
}

const struct api_object snapshot_load_object = { load_schema, sizeof(struct load_request),
						 apply_load };
