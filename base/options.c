#include "base/options.h"

#include <stdlib.h>

#include "base/text.h"

#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-"
#define HELP_COLUMN 32

struct parser {
	const struct option_spec *table;
	char *const *next; /* the rest of argv, which ends with NULL */
	char *const *end;
	void *values;
	uint64_t seen;
	char **gathered; /* where the next operand goes, over what has been parsed; or NULL */
};

int option_switch(void *field, const char *value, struct error *err)
{
	*(bool *)field = true;
	return 0;
}

int option_string(void *field, const char *value, struct error *err)
{
	*(const char **)field = value;
	return 0;
}

int option_id(void *field, const char *value, struct error *err)
{
	size_t length = strspn(value, ID_CHARACTERS);

	if (!length || length > OPTION_ID_MAX || value[length])
		return error_set(err, "'%s' is not 1 to %d letters, digits and hyphens", value,
				 OPTION_ID_MAX);
	return option_string(field, value, err);
}

int option_u64(void *field, const char *value, struct error *err)
{
	if (!text_to_u64(value, UINT64_MAX, field))
		return error_set(err, "'%s' is not a whole number below 2^64", value);
	return 0;
}

int option_list(void *field, const char *value, struct error *err)
{
	struct option_list *list = field;
	const char **items = reallocarray(list->items, list->count + 2, sizeof(*items));

	if (!items)
		return error_errno(err, "cannot store the value");
	items[list->count++] = value;
	items[list->count] = NULL;
	list->items = items;
	return 0;
}

void option_list_free(struct option_list *list)
{
	free(list->items);
	*list = (struct option_list){ 0 };
}

static const struct option_spec *find_name(const struct option_spec *table, const char *name,
					   size_t length)
{
	for (; table->name; table++)
		if (strlen(table->name) == length && memcmp(table->name, name, length) == 0)
			return table;
	return NULL;
}

static const struct option_spec *find_letter(const struct option_spec *table, char letter)
{
	for (; table->name; table++)
		if (table->letter == letter)
			return table;
	return NULL;
}

/* `value` is what was attached to the option, if anything was. */
static int apply(struct parser *parser, const struct option_spec *option, const char *value,
		 struct error *err)
{
	uint64_t bit = BIT(option - parser->table);

	if ((parser->seen & bit) && !(option->flags & OPTION_REPEATABLE))
		return error_set(err, "--%s is given twice", option->name);
	parser->seen |= bit;

	if (value && !option->value_name)
		return error_set(err, "--%s takes no value", option->name);
	if (!value && option->value_name) {
		if (parser->next == parser->end || text_after(*parser->next, "--"))
			return error_set(err, "--%s needs a value: %s", option->name,
					 option->value_name);
		value = *parser->next++;
	}
	if (option->set((char *)parser->values + option->offset, value, err) < 0)
		return error_prefix(err, "--%s", option->name);
	return 0;
}

static int parse_name(struct parser *parser, const char *name, struct error *err)
{
	size_t length = strcspn(name, "=");
	const struct option_spec *option = find_name(parser->table, name, length);

	if (!option)
		return error_set(err, "unknown option --%.*s", (int)length, name);
	return apply(parser, option, name[length] ? name + length + 1 : NULL, err);
}

static int parse_letters(struct parser *parser, const char *letters, struct error *err)
{
	for (; *letters; letters++) {
		const struct option_spec *option = find_letter(parser->table, *letters);

		if (!option)
			return error_set(err, "unknown option -%c", *letters);
		if (option->value_name && letters[1])
			return apply(parser, option, letters + 1, err);
		if (apply(parser, option, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static int parse_all(struct parser *parser, struct error *err)
{
	while (parser->next < parser->end) {
		char *argument = *parser->next;
		bool is_operand = argument[0] != '-' || !argument[1];

		if (is_operand && !parser->gathered)
			break;
		parser->next++;
		if (text_equal(argument, "--"))
			break;
		if (is_operand)
			*parser->gathered++ = argument;
		else if ((argument[1] == '-' ? parse_name(parser, argument + 2, err) :
					       parse_letters(parser, argument + 1, err)) < 0)
			return -1;
	}
	for (const struct option_spec *option = parser->table; option->name; option++)
		if ((option->flags & OPTION_REQUIRED) &&
		    !(parser->seen & BIT(option - parser->table)))
			return error_set(err, "--%s is required", option->name);
	return 0;
}

static bool spells(const char *argument, const struct option_spec *option)
{
	const char *name = text_after(argument, "--");
	const char letter[] = { '-', option->letter, '\0' };

	return name ? text_equal(name, option->name) :
		      option->letter && text_equal(argument, letter);
}

/* The table's first overriding option that stands anywhere before a `--`. */
static const struct option_spec *find_override(const struct parser *parser)
{
	for (const struct option_spec *option = parser->table; option->name; option++) {
		if (!(option->flags & OPTION_OVERRIDES))
			continue;
		for (char *const *arg = parser->next; arg < parser->end && !text_equal(*arg, "--");
		     arg++)
			if (spells(*arg, option))
				return option;
	}
	return NULL;
}

static int parse(struct parser *parser, struct error *err)
{
	const struct option_spec *override = find_override(parser);

	if (!override)
		return parse_all(parser, err);
	parser->next = parser->end;
	return apply(parser, override, NULL, err);
}

int options_parse(const struct option_spec *table, int argc, char *const argv[], void *values,
		  struct error *err)
{
	struct parser parser = { table, argv + MIN(argc, 1), argv + argc, values };

	return parse(&parser, err) < 0 ? -1 : (int)(parser.next - argv);
}

int options_parse_mixed(const struct option_spec *table, int argc, char *argv[], void *values,
			struct error *err)
{
	char **start = argv + MIN(argc, 1);
	struct parser parser = { table, start, argv + argc, values, .gathered = start };

	if (parse(&parser, err) < 0)
		return -1;

	ptrdiff_t count = parser.gathered - start, first = parser.next - argv - count;

	memmove(argv + first, start, (size_t)count * sizeof(*argv));
	return (int)first;
}

void options_print_help(const struct option_spec *table, FILE *out)
{
	for (; table->name; table++) {
		int width = table->letter ? fprintf(out, "  -%c, ", table->letter) :
					    fprintf(out, "      ");

		width += fprintf(out, "--%s %s", table->name, table->value_name ?: "");
		if (width >= HELP_COLUMN) {
			fputc('\n', out);
			width = 0;
		}
		fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", table->help);
	}
}
