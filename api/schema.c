#include "api/schema.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <net/ethernet.h>

#include "base/formats/json_text.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_list.h"

#define PLACE_SIZE 128
#define NAMES_SIZE 512

/* One value on its way from JSON into a struct. */
struct input {
	struct schema_reader *reader;
	const struct field *field;
	json_t *json;
	const char *place; /* for messages: "drives[0].cache_type" */
	char *object;	   /* the struct that holds the field */
};

static int read_value(const struct input *in, struct error *err);
static json_t *write_value(const struct field *field, const char *object);

static void store_number(const struct field *field, char *object, uint64_t value)
{
	uint64_t bytes = htole64(value);

	memcpy(object + field->offset, &bytes, MIN(field->size, sizeof(bytes)));
}

static uint64_t load_number(const struct field *field, const char *object)
{
	uint64_t bytes = 0;

	memcpy(&bytes, object + field->offset, MIN(field->size, sizeof(bytes)));
	return le64toh(bytes);
}

uint64_t field_max(const struct field *field)
{
	if (field->max || !field->size)
		return field->max ?: INT64_MAX;
	if (field->kind == FIELD_STRING)
		return field->size - 1;
	if (field->kind == FIELD_ARRAY)
		return field->size / field->fields->size;
	return field->size < sizeof(uint64_t) ? BIT(8 * field->size) - 1 : INT64_MAX;
}

const struct choice *choice_find(const struct choice *choices, const char *name, bool any_case)
{
	for (; choices->name; choices++)
		if ((any_case ? strcasecmp : strcmp)(choices->name, name) == 0)
			return choices;
	return NULL;
}

/* A field whose feature is not built takes only the value that does not ask for it. */
static int check_built(const struct input *in, bool asks, struct error *err)
{
	return asks && in->field->unbuilt ? error_unbuilt(err, in->place, in->field->unbuilt) : 0;
}

static int accept_number(const struct input *in, uint64_t value, struct error *err)
{
	store_number(in->field, in->object, value);
	return check_built(in, value != 0, err);
}

static int read_bool(const struct input *in, struct error *err)
{
	return accept_number(in, json_is_true(in->json), err);
}

static json_t *write_bool(const struct field *field, const char *object)
{
	return json_boolean(load_number(field, object));
}

static int read_uint(const struct input *in, struct error *err)
{
	json_int_t value = json_integer_value(in->json);
	uint64_t min = in->field->min, max = field_max(in->field);

	if (value < 0 || (uint64_t)value < min || (uint64_t)value > max)
		return error_set(err, "%s must be from %" PRIu64 " to %" PRIu64 ", not %lld",
				 in->place, min, max, value);
	return accept_number(in, (uint64_t)value, err);
}

static json_t *write_uint(const struct field *field, const char *object)
{
	return json_integer((json_int_t)load_number(field, object));
}

static int read_choice(const struct input *in, struct error *err)
{
	const char *name = json_string_value(in->json);
	const struct choice *choices = in->field->choices;
	const struct choice *choice = choice_find(choices, name, in->field->flags & FIELD_ANY_CASE);
	char names[NAMES_SIZE] = "";

	if (choice && choice->value && in->field->unbuilt)
		return error_set(err, "%s: %s, such as %s, is not supported yet", in->place,
				 in->field->unbuilt, name);
	if (choice)
		return accept_number(in, choice->value, err);
	for (; choices->name; choices++)
		text_append(names, sizeof(names), "%s%s", *names ? ", " : "", choices->name);
	return error_set(err, "%s must be one of %s, not '%.64s'", in->place, names, name);
}

static json_t *write_choice(const struct field *field, const char *object)
{
	for (const struct choice *choice = field->choices; choice->name; choice++)
		if (choice->value == load_number(field, object))
			return json_string(choice->name);
	return json_null();
}

static int check_length(const struct input *in, size_t length, const char *unit, struct error *err)
{
	if (!length && in->field->min)
		return error_set(err, "%s must not be empty", in->place);
	if (length < in->field->min || length > field_max(in->field))
		return error_set(err, "%s must have from %" PRIu64 " to %" PRIu64 " %s, not %zu",
				 in->place, in->field->min, field_max(in->field), unit, length);
	return check_built(in, length != 0, err);
}

static int read_string(const struct input *in, struct error *err)
{
	if (check_length(in, json_string_length(in->json), "bytes", err) < 0)
		return -1;
	if (in->field->size)
		text_copy(in->object + in->field->offset, in->field->size,
			  json_string_value(in->json));
	return 0;
}

static json_t *write_string(const struct field *field, const char *object)
{
	return field->size ? json_from_text(object + field->offset) : json_null();
}

static int read_mac(const struct input *in, struct error *err)
{
	const char *text = json_string_value(in->json);

	for (size_t i = 0; i < ETH_ALEN; i++) {
		const char *pair = text + 3 * i;

		if (!isxdigit((uint8_t)pair[0]) || !isxdigit((uint8_t)pair[1]) ||
		    pair[2] != (i < ETH_ALEN - 1 ? ':' : '\0'))
			return error_set(err, "%s must be like 06:00:ac:10:00:02, not '%.64s'",
					 in->place, text);
		in->object[in->field->offset + i] = (char)strtoul(pair, NULL, 16);
	}
	return 0;
}

static json_t *write_mac(const struct field *field, const char *object)
{
	const uint8_t *mac = (const uint8_t *)object + field->offset;

	return json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
			    mac[5]);
}

static int read_ipv4(const struct input *in, struct error *err)
{
	const char *text = json_string_value(in->json);
	struct in_addr address;

	if (inet_pton(AF_INET, text, &address) != 1)
		return error_set(err, "%s must be an IPv4 address, not '%.64s'", in->place, text);
	return accept_number(in, ntohl(address.s_addr), err);
}

static json_t *write_ipv4(const struct field *field, const char *object)
{
	struct in_addr address = { htonl((uint32_t)load_number(field, object)) };
	char text[INET_ADDRSTRLEN];

	return json_string(inet_ntop(AF_INET, &address, text, sizeof(text)));
}

static void name_member(char place[PLACE_SIZE], const struct input *in, const char *name)
{
	text_format(place, PLACE_SIZE, "%s%s%s", in->place, *in->place ? "." : "", name);
}

/* Where Firecracker skips an unknown field, refusing it would break clients. */
static int meet_unknown(const struct input *in, const char *place, struct error *err)
{
	char names[NAMES_SIZE] = "", warning[2 * NAMES_SIZE];

	for (const struct field *field = in->field->fields; field->name; field++)
		text_append(names, sizeof(names), "%s%s", *names ? ", " : "", field->name);
	if (!(in->field->flags & FIELD_OPEN))
		return error_set(err, "unknown field '%s'; the fields are %s", place, names);
	text_format(warning, sizeof(warning),
		    "The field '%s' is unknown, and has no effect; the fields are %s.", place,
		    names);
	if (in->reader->warn)
		in->reader->warn(warning);
	else
		log_warn("%s", warning);
	return 0;
}

static int read_member(const struct input *in, const char *name, json_t *json, struct error *err)
{
	const struct field *field = in->field->fields;
	char place[PLACE_SIZE];

	name_member(place, in, name);
	while (field->name && !text_equal(field->name, name))
		field++;
	if (!field->name)
		return meet_unknown(in, place, err);
	if (json_typeof(json) == JSON_NULL &&
	    (in->reader->merges || !(field->flags & (FIELD_REQUIRED | FIELD_NOT_NULL))))
		return 0;

	struct input member = { in->reader, field, json, place, in->object + in->field->offset };

	in->reader->any_given = true;
	in->reader->any_deprecated |= field->flags & FIELD_DEPRECATED && !json_is_false(json);
	if (field->has_marker)
		member.object[field->marker_offset] = true;
	return read_value(&member, err);
}

static int settle_omitted(const struct input *in, struct error *err)
{
	char place[PLACE_SIZE];

	for (const struct field *field = in->field->fields; field->name; field++) {
		json_t *json = json_object_get(in->json, field->name);

		if (json && !json_is_null(json))
			continue;
		if (field->flags & FIELD_REQUIRED) {
			name_member(place, in, field->name);
			return error_set(err, "missing field '%s'", place);
		}
		if (field->initial)
			store_number(field, in->object + in->field->offset, field->initial);
	}
	return 0;
}

/* What is given is judged first: a misspelt field explains a missing one, but not the reverse. */
static int read_object(const struct input *in, struct error *err)
{
	for (void *at = json_object_iter(in->json); at; at = json_object_iter_next(in->json, at))
		if (read_member(in, json_object_iter_key(at), json_object_iter_value(at), err) < 0)
			return -1;
	return in->reader->merges ? 0 : settle_omitted(in, err);
}

static json_t *write_object(const struct field *field, const char *object)
{
	return field->size ? schema_write(field->fields, object + field->offset) : json_null();
}

static int read_array(const struct input *in, struct error *err)
{
	/* An array is replaced whole, even by a merge. */
	struct schema_reader reader = { .warn = in->reader->warn };
	const struct field *element = in->field->fields;
	unsigned int count = (unsigned int)json_array_size(in->json);
	char *elements = in->object + in->field->offset;
	char place[PLACE_SIZE];

	if (check_length(in, count, "elements", err) < 0)
		return -1;
	memset(elements, 0, (size_t)count * element->size);
	memcpy(in->object + in->field->count_offset, &count, sizeof(count));
	for (unsigned int i = 0; i < count; i++) {
		struct input item = { &reader, element, json_array_get(in->json, i), place,
				      elements + i * element->size };

		text_format(place, sizeof(place), "%s[%u]", in->place, i);
		if (read_value(&item, err) < 0)
			return -1;
	}
	in->reader->any_deprecated |= reader.any_deprecated;
	return 0;
}

static json_t *write_array(const struct field *field, const char *object)
{
	AUTO_JSON json_t *array = json_array();
	const struct field *element = field->fields;
	unsigned int count;

	memcpy(&count, object + field->count_offset, sizeof(count));
	for (unsigned int i = 0; i < count; i++) {
		json_t *item = write_value(element, object + field->offset + i * element->size);

		if (json_array_append_new(array, item) < 0)
			return NULL;
	}
	return take_pointer(&array);
}

static int read_text_list(const struct input *in, struct error *err)
{
	struct buf *list = (struct buf *)(in->object + in->field->offset);
	char place[PLACE_SIZE];

	if (check_length(in, json_array_size(in->json), "elements", err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(in->json); i++) {
		struct input item = { in->reader, in->field->fields, json_array_get(in->json, i),
				      place };

		text_format(place, sizeof(place), "%s[%zu]", in->place, i);
		if (read_value(&item, err) < 0)
			return -1;
		text_list_add(list, json_string_value(item.json));
	}
	return list->failed ? error_set(err, "cannot hold %s: out of memory", in->place) : 0;
}

static json_t *write_text_list(const struct field *field, const char *object)
{
	AUTO_JSON json_t *array = json_array();

	TEXT_LIST_FOR_EACH(text, (const struct buf *)(object + field->offset))
		if (json_array_append_new(array, json_from_text(text)) < 0)
			return NULL;
	return take_pointer(&array);
}

static const struct {
	json_type type;
	int (*read)(const struct input *in, struct error *err);
	json_t *(*write)(const struct field *field, const char *object);
} kinds[] = {
	[FIELD_BOOL] = { JSON_TRUE, read_bool, write_bool },
	[FIELD_UINT] = { JSON_INTEGER, read_uint, write_uint },
	[FIELD_CHOICE] = { JSON_STRING, read_choice, write_choice },
	[FIELD_STRING] = { JSON_STRING, read_string, write_string },
	[FIELD_MAC] = { JSON_STRING, read_mac, write_mac },
	[FIELD_IPV4] = { JSON_STRING, read_ipv4, write_ipv4 },
	[FIELD_OBJECT] = { JSON_OBJECT, read_object, write_object },
	[FIELD_ARRAY] = { JSON_ARRAY, read_array, write_array },
	[FIELD_TEXT_LIST] = { JSON_ARRAY, read_text_list, write_text_list },
};

static const char *const type_names[] = {
	[JSON_OBJECT] = "an object",
	[JSON_ARRAY] = "an array",
	[JSON_STRING] = "a string",
	[JSON_INTEGER] = "an integer",
	[JSON_REAL] = "a floating-point number",
	[JSON_TRUE] = "a boolean",
	[JSON_NULL] = "null",
};

static int read_value(const struct input *in, struct error *err)
{
	json_type wanted = kinds[in->field->kind].type;
	json_type given = json_typeof(in->json) == JSON_FALSE ? JSON_TRUE : json_typeof(in->json);

	if (given != wanted)
		return error_set(err, "%s must be %s, not %s", *in->place ? in->place : "the body",
				 type_names[wanted], type_names[given]);
	return kinds[in->field->kind].read(in, err);
}

static bool is_unset(const struct field *field, const char *object)
{
	if (field->has_marker)
		return !object[field->marker_offset];
	if (!(field->flags & FIELD_ZERO_IS_NULL))
		return false;
	return field->kind == FIELD_STRING ? !object[field->offset] : !load_number(field, object);
}

static json_t *write_value(const struct field *field, const char *object)
{
	return is_unset(field, object) ? json_null() : kinds[field->kind].write(field, object);
}

int schema_read(struct schema_reader *reader, const struct field *schema, json_t *json,
		const char *place, void *object, struct error *err)
{
	struct field whole = { .kind = FIELD_OBJECT,
			       .flags = reader->is_open ? FIELD_OPEN : 0,
			       .fields = schema };

	return read_value(&(struct input){ reader, &whole, json, place, object }, err);
}

static void release_value(const struct field *field, char *object)
{
	char *value = object + field->offset;
	unsigned int count = 0;

	if (field->kind == FIELD_TEXT_LIST)
		buf_free((struct buf *)value);
	if (field->kind == FIELD_OBJECT && field->size)
		schema_release(field->fields, value);
	if (field->kind == FIELD_ARRAY)
		memcpy(&count, object + field->count_offset, sizeof(count));
	for (size_t i = 0; i < count; i++)
		release_value(field->fields, value + i * field->fields->size);
}

void schema_release(const struct field *schema, void *object)
{
	for (const struct field *field = schema; field->name; field++)
		release_value(field, object);
}

/* Text lists are all extensions, which a client that does not use them should never meet. */
static bool is_written(const struct field *field, const char *object)
{
	if (field->kind == FIELD_TEXT_LIST)
		return ((const struct buf *)(object + field->offset))->length;
	return !(field->flags & FIELD_DEPRECATED);
}

json_t *schema_write(const struct field *schema, const void *object)
{
	AUTO_JSON json_t *json = json_object();

	for (const struct field *field = schema; field->name; field++)
		if (is_written(field, object) &&
		    json_object_set_new(json, field->name, write_value(field, object)) < 0)
			return NULL;
	return take_pointer(&json);
}
