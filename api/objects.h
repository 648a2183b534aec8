/*
 * The objects that clients send and receive. Each is declared once, and the routes, the config file
 * and GET /vm/config all go by that declaration.
 */
#pragma once

#include "api/api_metrics.h"
#include "api/monitor.h"
#include "api/schema.h"

/* The answer to one request. */
struct reply {
	json_t *body; /* NULL if there is none; send() releases it */
	bool deprecated;
	struct buf text;   /* JSON in place of `body`, as Jansson has no integers beyond 63 bits */
	bool is_too_large; /* a failure is 413, and not 400 */
	size_t dump_flags; /* Jansson's, for the body */
	/* Called once, with NULL after a success. Its client is sent nothing else until then. */
	void (*send)(struct reply *reply, const struct error *failure);
	struct stopwatch stopwatch; /* for begin() to use */
};

struct api_object {
	const struct field *schema;
	size_t size; /* of the struct that the schema describes */
	/* Puts a value into effect, or changes nothing. */
	int (*apply)(struct monitor *monitor, void *value, struct error *err);
	/* The values in effect, by index, then NULL. Optional. */
	const void *(*find)(const struct monitor *monitor, unsigned int index);
	/* In place of apply(), for what may finish later. The value does not outlast the call. */
	void (*begin)(struct monitor *monitor, void *value, struct reply *reply);
	bool is_open; /* unknown fields are skipped */
	/* For a value that is deprecated although its fields are not. Optional. */
	bool (*is_deprecated)(const void *value);
};

/* Defines NAME_object, for the devices of a kind, from NAME_schema. */
#define DEVICE_OBJECT(name, kind)                                                              \
	static int apply_##name(struct monitor *monitor, void *config, struct error *err)      \
	{                                                                                      \
		return object_put_device(monitor, kind, config, err);                          \
	}                                                                                      \
	static const void *name##_by_index(const struct monitor *monitor, unsigned int index)  \
	{                                                                                      \
		return object_find_device(&monitor->spec, kind, index);                        \
	}                                                                                      \
	const struct api_object name##_object = { name##_schema, sizeof(struct device_config), \
						  apply_##name, name##_by_index }

MUST_CHECK int object_put_device(struct monitor *monitor, enum device_kind kind,
				 struct device_config *config, struct error *err);
const void *object_find_device(const struct vm_spec *spec, enum device_kind kind,
			       unsigned int index);

extern const struct api_object action_object;
extern const struct api_object boot_source_object;
extern const struct api_object drive_object;
extern const struct api_object entropy_object;
extern const struct api_object interface_object;
extern const struct api_object logger_object;
extern const struct api_object machine_object;
extern const struct api_object vm_state_object;
extern const struct api_object vsock_object;

/* An element of a list of layers. */
extern const struct field layer_path;

#define AUTO_VALUE CLEANUP(object_free_value)

void object_free_value(void **value);
/*
 * Reads JSON into a value for apply(), which the caller frees. A reader that merges starts from the
 * value in effect, which must have no text list. Returns NULL after a failure.
 */
MUST_CHECK void *object_read(const struct api_object *object, const struct monitor *monitor,
			     struct schema_reader *reader, json_t *json, const char *place,
			     struct error *err);
