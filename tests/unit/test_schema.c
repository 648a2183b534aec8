#include "api/schema.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "tests/unit/unit.h"

struct part {
	char name[4];
	uint8_t weight;
};

struct sample {
	uint16_t count;
	uint64_t size;
	bool has_note;
	char note[8];
	unsigned int colour;
	bool has_mac;
	uint8_t mac[6];
	struct part main;
	unsigned int spare_count;
	struct part spares[2];
};

/* clang-format off */
static const struct choice colours[] = { { "Red", 0 }, { "Grey", 1 }, { "Gray", 1 }, { 0 } };

static const struct field part_schema[] = {
	{ "name", FIELD_STRING, STORED(struct part, name), FIELD_REQUIRED, .min = 1 },
	{ "weight", FIELD_UINT, STORED(struct part, weight), FIELD_NOT_NULL, .initial = 7 },
	{ "old", FIELD_BOOL, .flags = FIELD_DEPRECATED, .unbuilt = "age" },
	{ "older", FIELD_STRING, .flags = FIELD_DEPRECATED },
	{ 0 }
};

static const struct field spare = {
	.kind = FIELD_OBJECT, .size = sizeof(struct part), FIELD_OPEN, .fields = part_schema
};

static const struct field schema[] = {
	{ "count", FIELD_UINT, STORED(struct sample, count), FIELD_REQUIRED, .min = 1 },
	{ "size", FIELD_UINT, STORED(struct sample, size), FIELD_ZERO_IS_NULL },
	{ "note", FIELD_STRING, STORED(struct sample, note), MARKED(struct sample, has_note) },
	{ "colour", FIELD_CHOICE, STORED(struct sample, colour), .choices = colours },
	{ "mac", FIELD_MAC, STORED(struct sample, mac), MARKED(struct sample, has_mac) },
	{ "main", FIELD_OBJECT, STORED(struct sample, main), .fields = part_schema },
	{ "spares", FIELD_ARRAY, STORED(struct sample, spares), COUNTED(struct sample, spare_count),
	  .fields = &spare },
	{ 0 }
};
/* clang-format on */

static struct schema_reader reader;
static struct sample sample;

/* The tests write ' for ". */
static json_t *parse(const char *text)
{
	char copy[512];

	ck_assert(text_copy(copy, sizeof(copy), text));
	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return json_parse(copy, strlen(copy), &err);
}

static int read_sample(const char *text)
{
	AUTO_JSON json_t *json = parse(text);

	return json ? schema_read(&reader, schema, json, "", &sample, &err) : -1;
}

static void assert_written(const char *text)
{
	AUTO_JSON json_t *expected = parse(text);
	AUTO_JSON json_t *written = schema_write(schema, &sample);

	ck_assert_msg(json_equal(written, expected), "%s", json_dumps(written, 0));
}

static const char full[] = "{'count': 65535, 'size': 9223372036854775807, 'note': '',"
			   " 'colour': 'Grey', 'mac': '06:00:ac:10:00:ff',"
			   " 'main': {'name': 'abc', 'weight': 0},"
			   " 'spares': [{'name': 'a', 'weight': 1}, {'name': 'b', 'weight': 255}]}";

TEST(test_schema_writes_back_what_it_read)
{
	assert_ok(read_sample(full));
	ck_assert(sample.count == UINT16_MAX && sample.size == INT64_MAX && sample.mac[2] == 0xac);
	ck_assert(sample.spare_count == 2 && sample.spares[1].weight == 255);
	ck_assert(!reader.any_deprecated);
	assert_written(full);
}

TEST(test_schema_gives_omitted_and_null_fields_their_initial_values)
{
	assert_ok(read_sample("{'count': 1, 'note': null, 'main': {'name': 'a'}}"));
	assert_written("{'count': 1, 'size': null, 'note': null, 'colour': 'Red', 'mac': null,"
		       " 'main': {'name': 'a', 'weight': 7}, 'spares': []}");
}

TEST(test_schema_merge_keeps_what_is_not_given_and_replaces_arrays_whole)
{
	assert_ok(read_sample(full));
	reader = (struct schema_reader){ .merges = true };
	assert_ok(read_sample("{'count': null}"));
	ck_assert(!reader.any_given);
	assert_written(full);

	assert_ok(read_sample(
		"{'colour': 'Gray', 'main': {'weight': 3}, 'spares': [{'name': 'c'}]}"));
	ck_assert(reader.any_given && sample.count == UINT16_MAX && sample.colour == 1);
	ck_assert(text_equal(sample.main.name, "abc") && sample.main.weight == 3);
	ck_assert(sample.spare_count == 1 && sample.spares[0].weight == 7);
	assert_refused(read_sample("{'spares': [{}]}"), "missing field 'spares[0].name'");
}

TEST(test_schema_notes_a_deprecated_field_at_any_depth_unless_it_is_off)
{
	assert_ok(read_sample("{'count': 1, 'spares': [{'name': 'a', 'old': false, 'extra': 1}]}"));
	ck_assert(!reader.any_deprecated);
	assert_ok(read_sample("{'count': 1, 'spares': [{'name': 'a', 'older': 'None'}]}"));
	ck_assert(reader.any_deprecated);
}

static const struct {
	const char *text, *cause;
} refusals[] = {
	{ "[]", "the body must be an object, not an array" },
	{ "{}", "missing field 'count'" },
	{ "{'Count': 1}", "unknown field 'Count'; the fields are count, size," },
	{ "{'count': null}", "count must be an integer, not null" },
	{ "{'count': false}", "count must be an integer, not a boolean" },
	{ "{'count': 1.0}", "count must be an integer, not a floating-point number" },
	{ "{'count': 0}", "count must be from 1 to 65535, not 0" },
	{ "{'count': 65537}", "count must be from 1 to 65535, not 65537" },
	{ "{'size': -1}", "size must be from 0 to 9223372036854775807, not -1" },
	{ "{'note': '12345678'}", "note must have from 0 to 7 bytes, not 8" },
	{ "{'colour': 'red'}", "colour must be one of Red, Grey, Gray, not 'red'" },
	{ "{'mac': ''}", "mac must be like" },
	{ "{'mac': '06:00:ac:10:00'}", "mac must be like" },
	{ "{'mac': '06:00:ac:10:00:f'}", "mac must be like" },
	{ "{'mac': '06:00:ac:10:00:ff:'}", "mac must be like" },
	{ "{'mac': '06-00-ac-10-00-ff'}", "mac must be like" },
	{ "{'main': {'name': ''}}", "main.name must not be empty" },
	{ "{'main': {'weight': null}}", "main.weight must be an integer, not null" },
	{ "{'main': {'extra': 1}}", "unknown field 'main.extra'" },
	{ "{'main': {'old': true}}", "main.old: age is not supported yet" },
	{ "{'spares': [{}, {}, {}]}", "spares must have from 0 to 2 elements, not 3" },
	{ "{'spares': [{'name': 'a'}, null]}", "spares[1] must be an object, not null" },
	{ "{'size': 9223372036854775808, 'count': 1}", "'size': the number is too big" },
	{ "{'note': 'a\\':', 'size' : 1, 'size' : 1}", "'size': duplicate field" },
	{ "{'note': '\\u0000'}", "'note': a string holds a NUL" },
	{ "{'count': 1,\n\n// a comment\n}", "line 3" },
	{ "{'note': '\\", "'note'" },
};

TEST_EACH(test_schema_refusal_names_the_field_and_the_cause, ARRAY_SIZE(refusals))
{
	assert_refused(read_sample(refusals[_i].text), refusals[_i].cause);
}

TEST(test_json_depth_is_bounded_and_brackets_in_strings_do_not_count)
{
	char text[2 * (JSON_DEPTH_MAX + 1)];

	memset(text, '[', sizeof(text) / 2);
	memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
	ck_assert_ptr_null(json_parse(text, sizeof(text), &err));
	ck_assert(strstr(err.message, "nesting depth"));

	AUTO_JSON json_t *deepest = json_parse(text + 1, sizeof(text) - 2, &err);

	memset(text, '[', sizeof(text));
	text[0] = text[sizeof(text) - 1] = '"';

	AUTO_JSON json_t *string = json_parse(text, sizeof(text), &err);

	ck_assert(json_is_array(deepest) && json_is_string(string));
}

static const struct {
	const char *bytes, *text;
} repairs[] = {
	{ "", "" },
	{ "aé€\U0001F600\U0010FFFF", "aé€\U0001F600\U0010FFFF" },
	{ "\x80z\xff", "\uFFFDz\uFFFD" },
	{ "cut \xe2\x82", "cut \uFFFD\uFFFD" },
	{ "overlong \xc0\xaf", "overlong \uFFFD\uFFFD" },
	{ "surrogate \xed\xa0\x80", "surrogate \uFFFD\uFFFD\uFFFD" },
	{ "too high \xf4\x90\x80\x80", "too high \uFFFD\uFFFD\uFFFD\uFFFD" },
};

TEST_EACH(test_json_string_can_be_made_of_any_bytes, ARRAY_SIZE(repairs))
{
	AUTO_JSON json_t *json = json_from_text(repairs[_i].bytes);

	ck_assert_pstr_eq(json_string_value(json), repairs[_i].text);
}
