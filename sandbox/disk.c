/* hutch disk: layers, by their paths. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/formats/layer_copy.h"
#include "base/options.h"
#include "base/text.h"
#include "sandbox/commands.h"

struct request {
	bool help;
	bool json;
	const char *output;
	const char *const *files;
	unsigned int count;
};

#define HELP_OPTION                                                                             \
	{                                                                                       \
		"help", NULL, option_switch, offsetof(struct request, help), "Print this help", \
			OPTION_OVERRIDES, 'h'                                                   \
	}

static const struct option_spec writing_options[] = {
	{ "output", "FILE", option_string, offsetof(struct request, output), "The file to make",
	  OPTION_REQUIRED, 'o' },
	HELP_OPTION,
	{ 0 },
};

static const struct option_spec describing_options[] = {
	{ "json", NULL, option_switch, offsetof(struct request, json),
	  "Print a JSON object a line" },
	HELP_OPTION,
	{ 0 },
};

static int merge(const struct request *request, struct error *err)
{
	return layer_merge(request->files, request->count, request->output, err);
}

static int flatten(const struct request *request, struct error *err)
{
	return layer_flatten(request->files[0], request->files + 1, request->count - 1,
			     request->output, err);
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

static int describe(const struct request *request, struct error *err)
{
	for (unsigned int i = 0; i < request->count; i++)
		if (describe_one(request->files[i], request->json, err) < 0)
			return -1;
	return 0;
}

static const struct action {
	const char *name;
	int (*run)(const struct request *request, struct error *err);
	const struct option_spec *options;
	const char *arguments;
	const char *summary;
} actions[] = {
	{ "merge", merge, writing_options, "-o FILE LAYER...",
	  "Makes one layer of a run of layers, bottom first. FILE may be the last of them." },
	{ "flatten", flatten, writing_options, "-o FILE BASE LAYER...",
	  "Makes a sparse raw image of a base and its layers, bottom first." },
	{ "describe", describe, describing_options, "[--json] LAYER...",
	  "Prints what each layer's header says." },
};

static void print_usage(const struct action *action)
{
	printf("Usage: hutch disk %s %s\n%s\n\n", action->name, action->arguments, action->summary);
}

static int run(const struct action *action, int argc, char **argv, struct error *err)
{
	struct request request = { 0 };
	int first_operand = options_parse(action->options, argc, argv, &request, err);

	if (first_operand < 0)
		return error_prefix(err, "disk %s %s", action->name, action->arguments);
	if (request.help) {
		print_usage(action);
		options_print_help(action->options, stdout);
		return EXIT_SUCCESS;
	}
	if (first_operand == argc)
		return error_set(err, "disk %s takes %s", action->name, action->arguments);
	request.files = (const char *const *)argv + first_operand;
	request.count = (unsigned int)(argc - first_operand);
	return action->run(&request, err);
}

int command_disk(int argc, char **argv, struct error *err)
{
	const char *name = argc > 1 ? argv[1] : "";

	ARRAY_FOR_EACH(action, actions)
		if (text_equal(name, action->name))
			return run(action, argc - 1, argv + 1, err);
	if (!text_equal(name, "--help") && !text_equal(name, "-h"))
		return error_set(err,
				 "disk takes merge, flatten or describe: see 'hutch disk --help'");
	ARRAY_FOR_EACH(action, actions)
		print_usage(action);
	return EXIT_SUCCESS;
}
