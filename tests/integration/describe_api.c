/* Prints the monitor's tables of routes and fields in OpenAPI's terms, for test_openapi.py. */
#include "api/config.h"
#include "api/routes.h"

static json_t *describe_field(const struct field *field, bool merges);

static void set(json_t *json, const char *key, json_t *value)
{
	json_object_set_new(json, key, value);
}

static void set_if(json_t *json, const char *key, bool condition)
{
	if (condition)
		set(json, key, json_true());
}

static json_t *describe_object(const struct field *schema, bool is_open, bool merges)
{
	json_t *json = json_pack("{ss s{} s[]}", "type", "object", "properties", "required");

	for (const struct field *field = schema; field->name; field++) {
		json_t *property = describe_field(field, merges);

		set_if(property, "nullable",
		       merges || !(field->flags & (FIELD_REQUIRED | FIELD_NOT_NULL)));
		set(json_object_get(json, "properties"), field->name, property);
		if ((field->flags & FIELD_REQUIRED) && !merges)
			json_array_append_new(json_object_get(json, "required"),
					      json_string(field->name));
	}
	if (!is_open)
		set(json, "additionalProperties", json_false());
	return json;
}

static json_t *describe_range(const struct field *field, const char *type, const char *min,
			      const char *max)
{
	json_t *json = json_pack("{ss}", "type", type);

	if (field->min || field->kind == FIELD_UINT)
		set(json, min, json_integer((json_int_t)field->min));
	if (field_max(field) < INT64_MAX)
		set(json, max, json_integer((json_int_t)field_max(field)));
	return json;
}

static json_t *describe_choice(const struct field *field)
{
	json_t *names = json_array();

	for (const struct choice *choice = field->choices; choice->name; choice++)
		json_array_append_new(names, json_string(choice->name));
	return json_pack("{ss so}", "type", "string", "enum", names);
}

static json_t *describe_kind(const struct field *field, bool merges)
{
	json_t *array;

	switch (field->kind) {
	case FIELD_BOOL:
		return json_pack("{ss}", "type", "boolean");
	case FIELD_UINT:
		return describe_range(field, "integer", "minimum", "maximum");
	case FIELD_CHOICE:
		return describe_choice(field);
	case FIELD_STRING:
		return describe_range(field, "string", "minLength", "maxLength");
	case FIELD_MAC:
	case FIELD_IPV4:
		return json_pack("{ss}", "type", "string");
	case FIELD_ARRAY:
	case FIELD_TEXT_LIST:
		array = describe_range(field, "array", "minItems", "maxItems");
		set(array, "items", describe_field(field->fields, false));
		return array;
	case FIELD_OBJECT:
		break;
	}
	return describe_object(field->fields, field->flags & FIELD_OPEN, merges);
}

static json_t *describe_field(const struct field *field, bool merges)
{
	json_t *json = describe_kind(field, merges);

	set_if(json, "deprecated", field->flags & FIELD_DEPRECATED);
	set_if(json, "x-any-case", field->flags & FIELD_ANY_CASE);
	set_if(json, "x-not-supported", field->unbuilt);
	return json;
}

static json_t *describe_route(const struct route *route)
{
	const char *phase = route->phase == AFTER_BOOT ? "after" : "before";
	json_t *body = route->object ? describe_object(route->object->schema,
						       route->object->is_open, route->merges) :
				       NULL;

	return json_pack("{ss ss ss? so? sb}", "method", route->method, "path", route->path,
			 "phase", route->phase == ANY_TIME ? NULL : phase, "body", body, "built",
			 !route->unbuilt);
}

static json_t *describe_config(void)
{
	json_t *json = json_pack("{ss s{} s[]}", "type", "object", "properties", "required");

	for (const struct config_section *section = config_sections; section->key; section++) {
		json_t *value = section->object ? describe_object(section->object->schema,
								  section->object->is_open, false) :
						  json_pack("{ss sb}", "type", "object",
							    "x-not-supported", 1);

		if (section->flags & SECTION_LIST)
			value = json_pack("{ss so}", "type", "array", "items", value);
		set_if(value, "nullable", !(section->flags & SECTION_REQUIRED));
		set(json_object_get(json, "properties"), section->key, value);
		if (section->flags & SECTION_REQUIRED)
			json_array_append_new(json_object_get(json, "required"),
					      json_string(section->key));
	}
	return json;
}

int main(void)
{
	AUTO_JSON json_t *json = json_pack("{s[] so}", "routes", "config", describe_config());

	for (const struct route *route = routes; route->method; route++)
		json_array_append_new(json_object_get(json, "routes"), describe_route(route));
	return json_dumpf(json, stdout, JSON_INDENT(1)) < 0;
}
