#include "sandbox/listing.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/utf8.h"
#include "sandbox/guest_text.h"
#include "sandbox/record.h"
#include "sandbox/units.h"

#define CELL_MAX 256
#define GAP 2
#define DELETE 0x7f
#define LAST_C1_CONTROL 0x9f

const struct option_spec listing_options[] = {
	{ "json", NULL, option_switch, SETTING(json), "Print a JSON array" },
	{ "quiet", NULL, option_switch, SETTING(quiet), "Print only the names", 0, 'q' },
	{ 0 },
};

const struct option_spec listing_one_options[] = {
	{ "json", NULL, option_switch, SETTING(json), "Print JSON, as it does anyway" },
	{ 0 },
};

struct printer {
	const struct listing *listing;
	const struct settings *settings;
	int name_width;
	size_t printed;
};

static int describe(const struct listing *listing, const char *name, json_t **description,
		    struct error *err)
{
	AUTO_ENTRY struct entry entry = { 0 };
	int is_current;

	*description = json_object();
	/* What was seen of one that has gone meanwhile may be of no state that it was ever in. */
	do {
		entry_close(&entry);
		json_object_clear(*description);
		if (record_set(*description, "name", record_any_text(name), err) < 0 ||
		    entry_open(&entry, listing->kind, name, err) < 0 ||
		    listing->describe(&entry, *description, err) < 0)
			return -1;
	} while (!(is_current = entry_is_published(&entry, err)));
	return MIN(is_current, 0);
}

/* Jansson gives whole characters, and has escaped only the controls below the space. */
static int print_without_controls(const char *text, size_t length, void *unused)
{
	uint32_t point;

	for (size_t at = 0, size; at < length; at += size) {
		size = utf8_decode((const uint8_t *)text + at, length - at, &point) ?: 1;
		if (point >= DELETE && point <= LAST_C1_CONTROL)
			printf("\\u%04" PRIX32, point);
		else
			fwrite(text + at, 1, size, stdout);
	}
	return 0;
}

/* A description quotes its image's configuration, which is not to reach a terminal as it is. */
static void print_json(const json_t *description, size_t flags)
{
	json_dump_callback(description, print_without_controls, NULL, flags);
}

static void format_cell(char cell[CELL_MAX], const struct column *column, const json_t *value)
{
	uint64_t number = (uint64_t)json_integer_value(value);

	if (json_is_string(value))
		guest_text(cell, CELL_MAX, json_string_value(value), json_string_length(value));
	else if (!json_is_integer(value))
		text_copy(cell, CELL_MAX, "-");
	else if (column->format == COLUMN_TEXT)
		text_format(cell, CELL_MAX, "%" PRIu64, number);
	else
		units_format_size(cell, CELL_MAX,
				  column->format == COLUMN_MIB ? number * MIB : number);
}

/* With no description, it prints the titles. */
static void print_row(const struct printer *printer, const char *name, const json_t *description)
{
	const char *error = record_text(description, "error");
	char cell[CELL_MAX];

	printf("%-*s", printer->name_width, name);
	if (error) {
		printf("%*s%s\n", GAP, "", error);
		return;
	}
	for (const struct column *column = printer->listing->columns; column->title; column++) {
		format_cell(cell, column, json_object_get(description, column->key));
		printf("%*s%-*s", GAP, "", column[1].title ? column->width : 0,
		       description ? cell : column->title);
	}
	putchar('\n');
}

/* A filter is KEY=VALUE, or KEY for any value. */
static bool bears_labels(const json_t *description, const struct option_list *filters)
{
	const json_t *labels = json_object_get(description, "labels");

	for (size_t i = 0; i < filters->count; i++) {
		const char *filter = filters->items[i], *equals = strchrnul(filter, '=');
		const char *value = json_string_value(
			json_object_getn(labels, filter, (size_t)(equals - filter)));

		if (!value || (*equals && !text_equal(value, equals + 1)))
			return false;
	}
	return true;
}

static void print_entry(struct printer *printer, const char *name)
{
	json_auto_t *description = NULL;
	struct error err = { 0 };

	if (describe(printer->listing, name, &description, &err) < 0) {
		if (err.code == ENOENT)
			return;
		json_object_set_new(description, "error", record_any_text(err.message));
	}
	if (!description || !bears_labels(description, &printer->settings->labels))
		return;
	if (printer->settings->json) {
		fputs(printer->printed ? ",\n" : "\n", stdout);
		print_json(description, 0);
	} else if (printer->settings->quiet) {
		puts(name);
	} else {
		print_row(printer, name, description);
	}
	printer->printed++;
}

int listing_print(const struct listing *listing, const struct settings *settings, struct error *err)
{
	struct printer printer = { listing, settings, .name_width = strlen("NAME") };
	AUTO_NAMES struct store_names names = { 0 };

	if (store_list(listing->kind, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		printer.name_width = MAX(printer.name_width, (int)strlen(store_name(&names, i)));
	if (settings->json)
		putchar('[');
	else if (!settings->quiet)
		print_row(&printer, "NAME", NULL);
	for (size_t i = 0; i < names.count; i++)
		print_entry(&printer, store_name(&names, i));
	if (settings->json)
		puts(printer.printed ? "\n]" : "]");
	return 0;
}

int listing_print_one(const struct listing *listing, const char *name, struct error *err)
{
	json_auto_t *description = NULL;

	if (describe(listing, name, &description, err) < 0)
		return -1;
	print_json(description, JSON_INDENT(2));
	putchar('\n');
	return 0;
}
