/* hutch disk: layers, by their paths. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/formats/layer_copy.h"
#include "sandbox/commands/commands.h"

static const struct option_spec writing_options[] = {
	{ "output", "FILE", option_string, SETTING(output), "The file to make", OPTION_REQUIRED,
	  'o' },
	{ 0 },
};

static const struct option_spec describing_options[] = {
	{ "json", NULL, option_switch, SETTING(json), "Print a JSON object a line" },
	{ 0 },
};

static int merge(const struct settings *settings, struct error *err)
{
	return layer_merge((const char *const *)settings->operands,
			   (unsigned int)settings->operand_count, settings->output, err);
}

static int flatten(const struct settings *settings, struct error *err)
{
	return layer_flatten(settings->operands[0], (const char *const *)settings->operands + 1,
			     (unsigned int)settings->operand_count - 1, settings->output, err);
}

static json_t *format_id(struct layer_id id)
{
	return json_sprintf("%016" PRIx64 "-%016" PRIx64, id.file, id.revision);
}

static json_t *description_of(const struct layer_file *file)
{
	const struct layer_header *header = &file->header;

	return json_pack("{sI sI sI sI sI sb so so}", "format_version", (json_int_t)header->version,
			 "disk_bytes", (json_int_t)header->disk_size, "layer_bytes",
			 (json_int_t)file->blocks * LAYER_BLOCK_SIZE, "first_generation",
			 (json_int_t)header->first, "last_generation", (json_int_t)header->last,
			 "frozen", header->flags & LAYER_FROZEN, "id", format_id(header->id),
			 "parent", format_id(header->parent));
}

static void print_fields(const char *path, json_t *description)
{
	printf("%s:\n", path);
	for (void *at = json_object_iter(description); at;
	     at = json_object_iter_next(description, at)) {
		printf("  %-18s", json_object_iter_key(at));
		json_dumpf(json_object_iter_value(at), stdout, JSON_ENCODE_ANY);
		putchar('\n');
	}
}

static int describe_one(const char *path, bool as_json, struct error *err)
{
	CLEANUP(layer_file_close) struct layer_file file;

	if (layer_file_open(&file, path, false, err) < 0)
		return -1;

	json_auto_t *description = description_of(&file);

	if (!description)
		return error_set(err, "cannot describe %s: out of memory", path);
	if (!as_json)
		print_fields(path, description);
	else if (json_dumpf(description, stdout, 0) == 0)
		putchar('\n');
	return 0;
}

static int describe(const struct settings *settings, struct error *err)
{
	for (char **path = settings->operands; *path; path++)
		if (describe_one(*path, settings->json, err) < 0)
			return -1;
	return 0;
}

const struct command command_disk_merge = {
	.name = "disk merge",
	.operands = "-o FILE LAYER...",
	.summary = "Make one layer of a run of a drive's layers, bottom first",
	.details = "FILE may be the last of them.",
	.examples = "hutch disk merge -o 3.layer 1.layer 2.layer 3.layer\n",
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.options = { writing_options },
	.run = merge,
};

const struct command command_disk_flatten = {
	.name = "disk flatten",
	.operands = "-o FILE BASE LAYER...",
	.summary = "Make a sparse raw image of a base and its layers, bottom first",
	.examples = "hutch disk flatten -o whole.img base.img 1.layer 2.layer\n",
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.options = { writing_options },
	.run = flatten,
};

const struct command command_disk_describe = {
	.name = "disk describe",
	.operands = "LAYER...",
	.summary = "Print what each layer's header says",
	.examples = "hutch disk describe --json 1.layer\n",
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.options = { describing_options },
	.run = describe,
};
