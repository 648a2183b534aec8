#include "sandbox/command.h"

#include <stdlib.h>
#include <string.h>

const struct option_spec command_force_options[] = {
	{ "force", NULL, option_switch, SETTING(force), "Pass over those that do not exist", 0,
	  'f' },
	{ 0 },
};

static void join_options(const struct command *command, struct option_spec table[OPTIONS_MAX + 1])
{
	size_t count = 0;

	ARRAY_FOR_EACH(part, command->options)
		for (const struct option_spec *option = *part; option && option->name; option++)
			if (count < OPTIONS_MAX - 1)
				table[count++] = *option;
	/* After a guest's command, --help is that command's own. */
	table[count] = (struct option_spec){
		.name = "help",
		.letter = 'h',
		.set = option_switch,
		.offset = SETTING(help),
		.help = "Print this help",
		.flags = command->takes_guest_command ? 0 : OPTION_OVERRIDES,
	};
}

static int print_help(const struct command *command, const struct option_spec *options)
{
	printf("Usage: hutch %s [OPTION...]%s%s\n%s.\n\n", command->name,
	       command->operands ? " " : "", command->operands ?: "", command->summary);
	if (command->details)
		printf("%s\n\n", command->details);
	options_print_help(options, stdout);
	puts("\nExamples:");
	for (const char *line = command->examples, *end; *line; line = end + 1) {
		end = strchr(line, '\n');
		printf("  %.*s\n", (int)(end - line), line);
	}
	return EXIT_SUCCESS;
}

static int check_operands(const struct command *command, int count, struct error *err)
{
	if (count >= command->operands_min && count <= command->operands_max)
		return 0;
	return error_set(err, "%s takes %s: see 'hutch %s --help'", command->name,
			 command->operands ?: "no arguments", command->name);
}

static void free_lists(const struct option_spec *table, struct settings *settings)
{
	for (; table->name; table++)
		if (table->flags & OPTION_REPEATABLE)
			option_list_free((struct option_list *)((char *)settings + table->offset));
}

static int run_on_each(const struct command *command, const struct settings *settings)
{
	int code = EXIT_SUCCESS;

	for (char **operand = settings->operands; *operand; operand++) {
		struct error err = { 0 };

		if (command->each(*operand, settings, &err) < 0) {
			command_report(&err);
			code = EXIT_HUTCH_FAILED;
		}
	}
	return code;
}

static int parse_and_run(const struct command *command, const struct option_spec *options, int argc,
			 char **argv, struct settings *settings, struct error *err)
{
	int first_operand = command->takes_guest_command ?
				    options_parse(options, argc, argv, settings, err) :
				    options_parse_mixed(options, argc, argv, settings, err);

	if (first_operand < 0)
		return error_set(err, "%s: see 'hutch %s --help'", strdupa(err->message),
				 command->name);
	if (settings->help)
		return print_help(command, options);
	settings->operands = argv + first_operand;
	settings->operand_count = argc - first_operand;
	if (check_operands(command, settings->operand_count, err) < 0)
		return -1;
	return command->each ? run_on_each(command, settings) : command->run(settings, err);
}

int command_execute(const struct command *command, int argc, char **argv, struct error *err)
{
	struct option_spec options[OPTIONS_MAX + 1] = { 0 };
	struct settings settings = { 0 };

	join_options(command, options);

	int code = parse_and_run(command, options, argc, argv, &settings, err);

	free_lists(options, &settings);
	return code;
}

void command_report(const struct error *err)
{
	fprintf(stderr, "hutch: %s\n", err->message);
}
