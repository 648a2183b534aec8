#include "sandbox/image/importer/config.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "sandbox/image/bounds.h"

static const struct field {
	const char *name;
	bool is_list;
} fields[] = {
	{ "Env", true }, { "WorkingDir" }, { "User" }, { "Entrypoint", true }, { "Cmd", true },
};

/* Go's name for it, which is the one that images use. */
static const char *architecture_name(const char *name)
{
	if (text_equal(name, "x86_64"))
		return "amd64";
	return text_equal(name, "aarch64") ? "arm64" : name;
}

static const char *our_architecture(void)
{
	static struct utsname host;

	uname(&host);
	return architecture_name(host.machine);
}

static const char *text_or(const json_t *object, const char *key, const char *fallback)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : fallback;
}

static const char *os_of(const json_t *platform)
{
	return text_or(platform, "os", "linux");
}

static const char *architecture_of(const json_t *platform)
{
	return architecture_name(text_or(platform, "architecture", our_architecture()));
}

bool platform_is_ours(const json_t *platform)
{
	return text_equal(os_of(platform), "linux") &&
	       text_equal(architecture_of(platform), our_architecture());
}

void platform_describe(const json_t *platform, char *list, size_t size)
{
	if (!text_equal(os_of(platform), "unknown"))
		text_append(list, size, "%s%s/%s", *list ? ", " : "", os_of(platform),
			    architecture_of(platform));
}

int platform_refuse(const char *list, struct error *err)
{
	return error_set(err, "it is for %s, and this host runs linux/%s: get a build for that",
			 *list ? list : "no known platform", our_architecture());
}

static bool has_its_type(const struct field *field, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!json_is_string(json_array_get(value, i)))
			return false;
	return field->is_list ? json_is_array(value) : json_is_string(value);
}

static int copy_fields(const json_t *from, json_t *to, struct error *err)
{
	ARRAY_FOR_EACH(field, fields) {
		json_t *value = json_object_get(from, field->name);

		if (!value || json_is_null(value))
			continue;
		if (!has_its_type(field, value))
			return error_set(err, "its %s is not %s", field->name,
					 field->is_list ? "a list of strings" : "a string");
		if ((json_array_size(value) || json_string_length(value)) &&
		    json_object_set(to, field->name, value) < 0)
			return error_set(err, "out of memory");
	}
	if (json_dumpb(to, NULL, 0, JSON_COMPACT) > IMAGE_MAX_CONFIG_KIB * KIB)
		return error_set(err, "its environment and command exceed the limit of %d KiB",
				 IMAGE_MAX_CONFIG_KIB);
	return 0;
}

json_t *config_extract(const json_t *configuration, struct error *err)
{
	json_auto_t *config = json_object();

	if (copy_fields(json_object_get(configuration, "config"), config, err) < 0)
		return NULL;
	return take_pointer(&config);
}
