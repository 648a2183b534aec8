#include <stdlib.h>

#include "base/options.h"
#include "tests/unit/unit.h"

static struct values {
	bool help, input, terminal;
	const char *id;
	uint64_t size;
	struct option_list env;
} values;

#define FIELD(member) offsetof(struct values, member)

static const struct option_spec table[] = {
	{ "help", NULL, option_switch, FIELD(help), "", OPTION_OVERRIDES, 'h' },
	{ "input", NULL, option_switch, FIELD(input), "", 0, 'i' },
	{ "terminal", NULL, option_switch, FIELD(terminal), "", 0, 't' },
	{ "id", "ID", option_string, FIELD(id), "", OPTION_REQUIRED },
	{ "size", "N", option_u64, FIELD(size), "" },
	{ "env", "K=V", option_list, FIELD(env), "", OPTION_REPEATABLE, 'e' },
	{ 0 },
};

/* Splits the line at its spaces. */
static int parse(const char *line)
{
	static char words[256], *argv[32];
	int argc = 1;

	snprintf(words, sizeof(words), "%s", line);
	for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
		argv[argc++] = word;
	return options_parse(table, argc, argv, &values, &err);
}

TEST(test_options_take_every_spelling_and_stop_after_two_dashes)
{
	ck_assert_int_eq(parse("--id=a=b --size 7 -ite A=1 -eB=2 --env C=3 -- --size"), 10);
	ck_assert_str_eq(values.id, "a=b");
	ck_assert(values.size == 7 && values.input && values.terminal && values.env.count == 3);
	ck_assert_str_eq(values.env.items[1], "B=2");
	ck_assert_ptr_null(values.env.items[3]);
	free(values.env.items);
}

TEST(test_options_stop_at_the_first_operand)
{
	ck_assert_int_eq(parse("--id a ls -t"), 3);
	ck_assert(!values.terminal);
}

TEST(test_options_let_help_override_every_mistake)
{
	assert_ok(parse("--nonsense --help"));
	ck_assert(values.help);
}

static const char *const mistakes[][2] = {
	{ "--size 1", "--id" },
	{ "--id a --id b", "--id" },
	{ "--id", "--id" },
	{ "--id --size 1", "--id" },
	{ "--id a --siz 1", "--siz" },
	{ "--id a -x", "-x" },
	{ "--id a --input=yes", "--input" },
	{ "--id a --size 1k", "--size" },
	{ "--id a --size 18446744073709551616", "--size" },
};

TEST_EACH(test_options_name_the_one_that_is_wrong, ARRAY_SIZE(mistakes))
{
	assert_refused(parse(mistakes[_i][0]), mistakes[_i][1]);
}
