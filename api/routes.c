#include "api/routes.h"

#include <ctype.h>

#include "api/balloon.h"
#include "api/config.h"
#include "api/cpu_config.h"
#include "api/memory.h"
#include "api/metadata.h"
#include "api/metrics.h"
#include "api/serial.h"
#include "api/snapshots.h"
#include "api/updates.h"
#include "base/text.h"

static json_t *report_instance(const struct monitor *monitor)
{
	const char *state = "Not started";

	if (monitor->vm)
		state = vm_is_paused(monitor->vm) ? "Paused" : "Running";
	return json_pack("{ss ss ss ss}", "id", monitor->id, "state", state, "vmm_version",
			 FIRECRACKER_VERSION, "app_name", "Firecracker");
}

static json_t *report_version(const struct monitor *monitor)
{
	return json_pack("{ss ss}", "firecracker_version", FIRECRACKER_VERSION, "hutch_version",
			 HUTCH_VERSION);
}

static json_t *report_machine(const struct monitor *monitor)
{
	return schema_write(machine_object.schema, &monitor->spec.machine);
}

/* Surplus segments are ignored, so a path must come before any that it starts with. */
const struct route routes[] = {
	{ "GET", "/", .report = report_instance },
	{ "GET", "/version", .report = report_version },
	{ "GET", "/vm/config", .report = config_report },
	{ "GET", "/machine-config", .report = report_machine },
	{ "PUT", "/machine-config", &machine_object, BEFORE_BOOT },
	{ "PATCH", "/machine-config", &machine_object, BEFORE_BOOT, .merges = true },
	{ "PUT", "/cpu-config", &cpu_config_object, BEFORE_BOOT },
	{ "PUT", "/boot-source", &boot_source_object, BEFORE_BOOT },
	{ "PUT", "/drives/{drive_id}", &drive_object, BEFORE_BOOT_OR_BY_PCI },
	{ "PATCH", "/drives/{drive_id}", &drive_update_object, AFTER_BOOT },
	{ "PUT", "/network-interfaces/{iface_id}", &interface_object, BEFORE_BOOT_OR_BY_PCI },
	{ "PATCH", "/network-interfaces/{iface_id}", &interface_update_object, AFTER_BOOT },
	{ "PUT", "/vsock", &vsock_object, BEFORE_BOOT },
	{ "PUT", "/entropy", &entropy_object, BEFORE_BOOT },
	{ "PUT", "/mmds/config", &mmds_config_object, BEFORE_BOOT },
	{ "GET", "/mmds", .handle = metadata_get },
	{ "PUT", "/mmds", .handle = metadata_put, .is_exact = true },
	{ "PATCH", "/mmds", .handle = metadata_patch },
	{ "PUT", "/logger", &logger_object, BEFORE_BOOT },
	{ "PUT", "/metrics", &metrics_object, BEFORE_BOOT },
	{ "PUT", "/serial", &serial_object, BEFORE_BOOT },
	{ "PUT", "/actions", &action_object, ANY_TIME },
	{ "PATCH", "/vm", &vm_state_object, AFTER_BOOT },
	{ "PUT", "/snapshot/create", &snapshot_create_object, AFTER_BOOT },
	{ "PUT", "/snapshot/load", &snapshot_load_object, BEFORE_BOOT },
	{ "GET", "/balloon/statistics", .phase = AFTER_BOOT, .handle = balloon_get_stats },
	{ "PATCH", "/balloon/statistics", &balloon_interval_object, AFTER_BOOT },
	{ "GET", "/balloon/hinting/status", .phase = AFTER_BOOT, .handle = balloon_get_hinting },
	{ "PATCH", "/balloon/hinting/start", &hinting_start_object, AFTER_BOOT,
	  .body_is_optional = true },
	{ "PATCH", "/balloon/hinting/stop", .phase = AFTER_BOOT, .handle = balloon_stop_hinting,
	  .body_is_optional = true },
	{ "GET", "/balloon", .handle = balloon_get_config, .is_exact = true },
	{ "PUT", "/balloon", &balloon_object, BEFORE_BOOT },
	{ "PATCH", "/balloon", &balloon_size_object, AFTER_BOOT, .is_exact = true },
	{ "GET", "/memory/mappings", .phase = AFTER_BOOT, .handle = memory_get_mappings },
	{ "GET", "/memory/dirty", .phase = AFTER_BOOT, .handle = memory_get_dirty },
	{ "GET", "/memory", .phase = AFTER_BOOT, .handle = memory_get_resident, .is_exact = true },

	{ "DELETE", "/drives", .unbuilt = "PCI is not enabled, and hot-plug" },
	{ "DELETE", "/network-interfaces", .unbuilt = "PCI is not enabled, and hot-plug" },
	{ "GET", "/balloon/reporting", .unbuilt = "pausing free-page reporting" },
	{ "PATCH", "/balloon/reporting", .unbuilt = "pausing free-page reporting" },
	{ "PUT", "/pmem", .unbuilt = "pmem" },
	{ "PATCH", "/pmem", .unbuilt = "pmem" },
	{ "DELETE", "/pmem", .unbuilt = "pmem" },
	{ "GET", "/hotplug/memory", .unbuilt = "memory hot-plug" },
	{ "PUT", "/hotplug/memory", .unbuilt = "memory hot-plug" },
	{ "PATCH", "/hotplug/memory", .unbuilt = "memory hot-plug" },
	{ 0 },
};

static const char *skip_slashes(const char *path)
{
	return path + strspn(path, "/");
}

/* The length of what a route's path has before its id, if it has one, without the first slash. */
static size_t fixed_length(const struct route *route)
{
	const char *id = strstr(route->path, "/{");

	return (id ? (size_t)(id - route->path) : strlen(route->path)) - 1;
}

static bool can_follow(const struct route *route, const char *rest)
{
	return !*rest || (*rest == '/' && !(route->is_exact && rest[1]));
}

static const struct route *find_route(const struct http_message *request)
{
	const char *path = skip_slashes(request->path);

	for (const struct route *route = routes; route->method; route++) {
		size_t length = fixed_length(route);

		if (text_equal(route->method, request->method) &&
		    strncmp(route->path + 1, path, length) == 0 && can_follow(route, path + length))
			return route;
	}
	return NULL;
}

/* What is beyond ASCII counts as a letter. */
static bool is_id_character(unsigned char c)
{
	return isalnum(c) || c == '_' || c == '-' || c >= 0x80;
}

static int check_id(const struct route *route, const char *path, json_t *body, struct error *err)
{
	const char *braces = strchr(route->path, '{');
	const char *rest = skip_slashes(path) + fixed_length(route);
	const char *id = *rest ? rest + 1 : rest;
	int length = (int)strcspn(id, "/");

	if (!braces)
		return 0;

	int name_length = (int)strlen(braces) - 2;
	const char *in_body = json_string_value(json_object_getn(body, braces + 1, name_length));

	if (!length)
		return error_set(err, "the id is missing from the path, which is %s", route->path);
	for (int i = 0; i < length; i++)
		if (!is_id_character((unsigned char)id[i]))
			return error_set(err,
					 "the id '%.*s' may hold only letters, digits, _ and -",
					 length, id);
	if (strncmp(in_body, id, length) != 0 || in_body[length])
		return error_set(err, "%.*s is '%s' in the body, but '%.*s' in the path",
				 name_length, braces + 1, in_body, length, id);
	return 0;
}

/* This and serve() return 1 if they have left it to the object to send the reply. */
static int apply_body(struct monitor *monitor, const struct route *route,
		      const struct http_message *request, struct reply *reply, struct error *err)
{
	struct schema_reader reader = { .merges = route->merges };
	AUTO_JSON json_t *json = request->body_length ?
					 json_parse(request->body, request->body_length, err) :
					 json_object();
	AUTO_VALUE void *value =
		json ? object_read(route->object, monitor, &reader, json, "", err) : NULL;

	if (!value || check_id(route, request->path, json, err) < 0)
		return -1;
	if (route->merges && !reader.any_given)
		return error_set(err, "Empty PATCH request.");
	reply->deprecated = reader.any_deprecated ||
			    (route->object->is_deprecated && route->object->is_deprecated(value));
	if (monitor_check_phase(monitor, route->phase, err) < 0)
		return -1;
	if (!route->object->begin)
		return route->object->apply(monitor, value, err);
	route->object->begin(monitor, value, reply);
	return 1;
}

static int handle_data(struct monitor *monitor, const struct route *route,
		       const struct http_message *request, struct reply *reply, struct error *err)
{
	AUTO_JSON json_t *json = NULL;

	if (request->body_length &&
	    !(json = json_parse_data(request->body, request->body_length, err)))
		return -1;
	return route->handle(monitor, json, reply, err);
}

static int check_body_presence(const struct http_message *request, struct error *err)
{
	const char *method = request->method;

	if (request->body_length && (text_equal(method, "GET") || text_equal(method, "DELETE")))
		return error_set(err, "%s request cannot have a body.", method);
	if (!request->body_length && (text_equal(method, "PUT") || text_equal(method, "PATCH")))
		return error_set(err, "Empty %s request.", method);
	return 0;
}

static int serve(struct monitor *monitor, const struct route *route,
		 const struct http_message *request, struct reply *reply, struct error *err)
{
	if (route && route->unbuilt)
		return error_unbuilt(err, request->path, route->unbuilt);
	if (!(route && route->body_is_optional) && check_body_presence(request, err) < 0)
		return -1;
	if (!route)
		return error_set(err, "Invalid request method and/or path: %s %s.", request->method,
				 skip_slashes(request->path));
	if (route->object)
		return apply_body(monitor, route, request, reply, err);
	if (monitor_check_phase(monitor, route->phase, err) < 0)
		return -1;
	if (route->handle)
		return handle_data(monitor, route, request, reply, err);
	reply->body = route->report(monitor);
	return reply->body ? 0 : error_set(err, "cannot build the reply: out of memory");
}

void routes_serve(struct monitor *monitor, const struct http_message *request, struct reply *reply)
{
	const struct route *route = find_route(request);
	struct error err;

	if (route)
		api_count_request(route->method, route->path);

	int result = serve(monitor, route, request, reply, &err);

	if (route && result < 0)
		api_count_failure(route->method, route->path);
	if (result != 1)
		reply->send(reply, result < 0 ? &err : NULL);
}
