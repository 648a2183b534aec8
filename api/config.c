#include "api/config.h"

#include "api/balloon.h"
#include "api/cpu_config.h"
#include "api/logger.h"
#include "api/metadata.h"
#include "api/metrics.h"
#include "api/serial.h"
#include "base/text.h"

#define CONFIG_FILE_MAX MIB

const struct config_section config_sections[] = {
	{ "logger", &logger_object },
	{ "metrics", &metrics_object },
	{ "serial", &serial_object, SECTION_UNREPORTED },
	{ "machine-config", &machine_object },
	{ "boot-source", &boot_source_object, SECTION_REQUIRED },
	{ "drives", &drive_object, SECTION_REQUIRED | SECTION_LIST },
	{ "network-interfaces", &interface_object, SECTION_LIST },
	{ "mmds-config", &mmds_config_object },
	{ "vsock", &vsock_object },
	{ "entropy", &entropy_object },
	{ "balloon", &balloon_object },
	{ "cpu-config", &cpu_config_object, SECTION_OR_PATH },
	{ "memory-hotplug", .unbuilt = "memory hot-plug" },
	{ "pmem", .flags = SECTION_LIST, .unbuilt = "pmem" },
	{ 0 },
};

static int load_object(struct monitor *monitor, const struct config_section *section, json_t *json,
		       const char *place, struct error *err)
{
	struct schema_reader reader = { .warn = logger_tell };

	if (section->unbuilt)
		return error_unbuilt(err, place, section->unbuilt);

	AUTO_VALUE void *value = object_read(section->object, monitor, &reader, json, place, err);

	if (!value)
		return -1;
	return section->object->apply(monitor, value, err) < 0 ? error_prefix(err, "%s", place) : 0;
}

static int load_named_file(struct monitor *monitor, const struct config_section *section,
			   const char *path, struct error *err)
{
	AUTO_JSON json_t *json = json_read_file(section->key, path, CONFIG_FILE_MAX, err);

	return json ? load_object(monitor, section, json, section->key, err) : -1;
}

static int load_list(struct monitor *monitor, const struct config_section *section, json_t *json,
		     struct error *err)
{
	char place[64], message[128];
	unsigned int count = 0;

	for (size_t i = 0; i < json_array_size(json); i++) {
		text_format(place, sizeof(place), "%s[%zu]", section->key, i);
		if (load_object(monitor, section, json_array_get(json, i), place, err) < 0)
			return -1;
		if (section->object->find(monitor, count)) {
			count++;
			continue;
		}
		text_format(message, sizeof(message),
			    "%s has the id of an earlier one, and replaces it.", place);
		logger_tell(message);
	}
	return 0;
}

static int load_section(struct monitor *monitor, const struct config_section *section, json_t *json,
			struct error *err)
{
	if (!json || json_is_null(json))
		return section->flags & SECTION_REQUIRED ?
			       error_set(err, "missing key '%s'", section->key) :
			       0;
	if (section->flags & SECTION_OR_PATH && json_is_string(json))
		return load_named_file(monitor, section, json_string_value(json), err);
	if (!(section->flags & SECTION_LIST))
		return load_object(monitor, section, json, section->key, err);
	if (!json_is_array(json))
		return error_set(err, "%s must be an array", section->key);
	return load_list(monitor, section, json, err);
}

static void warn_if_unknown(const char *key)
{
	char keys[256] = "", message[512];

	for (const struct config_section *section = config_sections; section->key; section++) {
		if (text_equal(section->key, key))
			return;
		text_append(keys, sizeof(keys), "%s%s", *keys ? ", " : "", section->key);
	}
	text_format(message, sizeof(message),
		    "The config file's key '%.64s' is unknown, and has no effect; the keys are %s.",
		    key, keys);
	logger_tell(message);
}

static int load_sections(struct monitor *monitor, json_t *json, struct error *err)
{
	int result = 0;

	if (!json_is_object(json))
		return error_set(err, "it must hold a JSON object");
	for (const struct config_section *section = config_sections; section->key && result == 0;
	     section++)
		result = load_section(monitor, section, json_object_get(json, section->key), err);
	/* By now the log is where the file wants it. A misspelt key may explain a failure, too. */
	for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
		warn_if_unknown(json_object_iter_key(at));
	return result;
}

int config_load(struct monitor *monitor, const char *path, struct error *err)
{
	AUTO_JSON json_t *json = json_read_file("config file", path, CONFIG_FILE_MAX, err);

	if (!json)
		return -1;
	if (load_sections(monitor, json, err) < 0)
		return error_prefix(err, "config file %s", path);
	return 0;
}

static const void *find_value(const struct monitor *monitor, const struct api_object *object,
			      unsigned int index)
{
	return object && object->find ? object->find(monitor, index) : NULL;
}

static json_t *report_section(const struct monitor *monitor, const struct config_section *section)
{
	const struct api_object *object = section->object;
	const void *value = find_value(monitor, object, 0);

	if (!(section->flags & SECTION_LIST))
		return value ? schema_write(object->schema, value) : json_null();

	AUTO_JSON json_t *list = json_array();

	for (unsigned int i = 0; value; value = find_value(monitor, object, ++i))
		if (json_array_append_new(list, schema_write(object->schema, value)) < 0)
			return NULL;
	return take_pointer(&list);
}

json_t *config_report(const struct monitor *monitor)
{
	AUTO_JSON json_t *json = json_object();

	for (const struct config_section *section = config_sections; section->key; section++)
		if (!(section->flags & SECTION_UNREPORTED) &&
		    json_object_set_new(json, section->key, report_section(monitor, section)) < 0)
			return NULL;
	return take_pointer(&json);
}
