#include "sandbox/mcp/parameters.h"

#include "base/text.h"

/* A name and a value of this size still fit in one of the agent's frames. */
#define TEXT_MAX 65000

static bool is_text(json_t *value)
{
	return json_is_string(value) && json_string_length(value) <= TEXT_MAX &&
	       json_string_length(value) == strlen(json_string_value(value));
}

static bool is_data(json_t *value)
{
	return json_is_string(value);
}

static bool is_number(json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool is_flag(json_t *value)
{
	return json_is_boolean(value);
}

static bool is_variables(json_t *variables)
{
	size_t names_length = 0; /* they go in the audit log, which outlives the server */
	const char *name;
	json_t *value;

	json_object_foreach(variables, name, value) {
		if (!*name || strchr(name, '=') || !is_text(value))
			return false;
		names_length += strlen(name);
	}
	return json_is_object(variables) && names_length <= TEXT_MAX;
}

static const struct {
	bool (*fits)(json_t *value);
	const char *schema;
	const char *phrase;
} types[] = {
	[PARAMETER_TEXT] = { is_text, "{\"type\": \"string\"}",
			     "a string of at most 65,000 bytes, with no NUL" },
	[PARAMETER_DATA] = { is_data, "{\"type\": \"string\"}", "a string" },
	[PARAMETER_NUMBER] = { is_number, "{\"type\": \"integer\", \"minimum\": 0}",
			       "a whole number, and not negative" },
	[PARAMETER_FLAG] = { is_flag, "{\"type\": \"boolean\"}", "true or false" },
	[PARAMETER_VARIABLES] = { is_variables,
				  "{\"type\": \"object\", \"additionalProperties\": {\"type\": \"string\"}}",
				  "an object of names and strings, as in {\"CI\": \"1\"}, whose names "
				  "have at most 65,000 bytes in all" },
};

json_t *parameters_schema(const struct parameter *table)
{
	json_t *properties = json_object(), *required = json_array();

	for (; table->name; table++) {
		json_t *schema = json_loads(types[table->type].schema, 0, NULL);

		json_object_set_new(schema, "description", json_string(table->description));
		json_object_set_new(properties, table->name, schema);
		if (table->is_required)
			json_array_append_new(required, json_string(table->name));
	}
	return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties,
			 "required", required, "additionalProperties", false);
}

static int check_known(const struct parameter *table, const char *name, struct error *err)
{
	char known[256] = "";

	for (; table->name; table++) {
		if (text_equal(table->name, name))
			return 0;
		text_append(known, sizeof(known), "%s%s", *known ? ", " : "", table->name);
	}
	return error_set(err, "there is no argument '%.64s': this tool takes %s", name,
			 *known ? known : "none");
}

int parameters_check(const struct parameter *table, json_t *arguments, struct error *err)
{
	const char *name;
	json_t *value;

	if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
		return error_set(err, "the arguments must be an object");
	json_object_foreach(arguments, name, value)
		if (check_known(table, name, err) < 0)
			return -1;
	for (; table->name; table++) {
		value = json_object_get(arguments, table->name);
		if ((table->is_required || (value && !json_is_null(value))) &&
		    !types[table->type].fits(value))
			return error_set(err, "'%s' must be %s", table->name,
					 types[table->type].phrase);
	}
	return 0;
}
