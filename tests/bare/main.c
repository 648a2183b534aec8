/* The command interpreter, and the commands that need no device. */
#include "tests/bare/bare.h"

#define LINE_SIZE 256
#define SPINS_PER_COUNT 1000000

struct boot_info boot_info;

static void show_cmdline(const uint64_t *arguments)
{
	print(" %s", boot_info.cmdline);
}

static void show_initrd(const uint64_t *arguments)
{
	print(" 0x%lx 0x%lx", boot_info.initrd_address, boot_info.initrd_size);
}

static void show_ram(const uint64_t *arguments)
{
	for (unsigned int i = 0; i < boot_info.ram_count; i++)
		print(" 0x%lx 0x%lx", boot_info.ram[i].address, boot_info.ram[i].size);
}

static void reset(const uint64_t *arguments)
{
	arch_reset();
}

/* Never returns. Each number is on a line of its own. */
static void count(const uint64_t *arguments)
{
	for (uint64_t number = 0;; number++) {
		print("\n%lu", number);
		for (volatile unsigned int spin = 0; spin < SPINS_PER_COUNT; spin++)
			;
	}
}

/* Never returns. Runs each line that comes in on the console as a script. */
static void shell(const uint64_t *arguments)
{
	char line[LINE_SIZE];

	for (print("\n");; run_script(line)) {
		size_t length = 0;

		while ((line[length] = arch_get_char()) != '\n')
			if (++length == sizeof(line))
				fail("the line is too long");
		line[length] = '\0';
	}
}

static const struct command basic_commands[] = {
	{ "cmdline", 0, show_cmdline },
	{ "count", 0, count },
	{ "initrd", 0, show_initrd },
	{ "ram", 0, show_ram },
	{ "reset", 0, reset },
	{ "shell", 0, shell },
	{ 0 },
};

static const struct command *const command_lists[] = {
	basic_commands,	  memory_commands, device_commands,  vsock_commands,
	balloon_commands, arch_commands,   hostile_commands, agent_commands,
	blk_loads,	  net_loads,	   vsock_loads,
};

static bool ends_script(char c)
{
	return c == '\0' || c == '"';
}

static const char *skip_separators(const char *text)
{
	while (*text == ' ' || *text == ';')
		text++;
	return text;
}

static const struct command *take_command(const char **text)
{
	ARRAY_FOR_EACH(list, command_lists) {
		for (const struct command *command = *list; command->name; command++) {
			const char *name = command->name, *rest = *text;

			while (*name && *name == *rest)
				name++, rest++;
			if (!*name && (ends_script(*rest) || skip_separators(rest) != rest)) {
				*text = rest;
				return command;
			}
		}
	}
	fail("unknown command");
}

void run_script(const char *script)
{
	while (script = skip_separators(script), !ends_script(*script)) {
		const struct command *command = take_command(&script);
		uint64_t arguments[ARGUMENTS_MAX];

		for (unsigned int i = 0; i < command->argument_count; i++) {
			script = skip_separators(script);
			if (!take_number(&script, &arguments[i]))
				fail("a number is missing");
		}
		print("%s:", command->name);
		command->run(arguments);
		print("\n");
	}
}

void bare_main(void)
{
	const char *script = find_after(boot_info.cmdline, "bare=\"");

	if (!script && boot_info.initrd_size)
		script = find_after(arch_map(boot_info.initrd_address, boot_info.initrd_size),
				    "bare=\"");
	print("started: %s\n", boot_info.protocol);
	if (script)
		run_script(script);
	arch_reset();
}
