#include "boot/cmdline.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_ARGS                                                                       \
	"reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd " \
	"swiotlb=noforce"

static bool is_space(char c)
{
	return isspace((unsigned char)c);
}

/* Reads as the kernel does, to which quotes hide a word. Returns the end if it is not there. */
static const char *find_word(const char *args, const char *word, bool *in_quotes)
{
	size_t length = strlen(word);
	const char *at = args;

	for (*in_quotes = false; *at; at++) {
		if (*at == '"')
			*in_quotes = !*in_quotes;
		else if (!*in_quotes && (at == args || is_space(at[-1])) &&
			 strncmp(at, word, length) == 0 && (!at[length] || is_space(at[length])))
			break;
	}
	return at;
}

bool cmdline_has(const struct cmdline *cmdline, const char *word)
{
	bool in_quotes;

	return *find_word(cmdline->text, word, &in_quotes);
}

void cmdline_add(struct cmdline *cmdline, const char *format, ...)
{
	size_t used = MIN(cmdline->length, sizeof(cmdline->text) - 1);
	va_list args;

	if (used && !is_space(cmdline->text[used - 1])) {
		if (used < sizeof(cmdline->text) - 1)
			cmdline->text[used++] = ' ';
		cmdline->length++;
	}
	va_start(args, format);
	cmdline->length +=
		(size_t)vsnprintf(cmdline->text + used, sizeof(cmdline->text) - used, format, args);
	va_end(args);
}

static void add_root(struct cmdline *cmdline, const struct boot_root *root)
{
	if (root->partuuid && *root->partuuid)
		cmdline_add(cmdline, "root=PARTUUID=%s", root->partuuid);
	else
		cmdline_add(cmdline, "root=/dev/vda");
	cmdline_add(cmdline, "%s", root->read_only ? "ro" : "rw");
}

void cmdline_start(struct cmdline *cmdline, const struct boot_source *source)
{
	const char *args = source->args ? source->args : DEFAULT_ARGS;

	cmdline->length = 0;
	cmdline->init_args = find_word(args, "--", &cmdline->in_quotes);
	cmdline_add(cmdline, "%.*s", (int)(cmdline->init_args - args), args);
	cmdline_add(cmdline, "pci=off");
	if (source->root.exists)
		add_root(cmdline, &source->root);
}

int cmdline_finish(struct cmdline *cmdline, size_t length_max, struct error *err)
{
	if (cmdline->in_quotes)
		return error_set(err, "boot_args: a quote is not closed, and would swallow the "
				      "arguments that the monitor adds");
	if (*cmdline->init_args)
		cmdline_add(cmdline, "%s", cmdline->init_args);

	length_max = MIN(length_max, sizeof(cmdline->text) - 1);
	if (cmdline->length > length_max)
		return error_set(err,
				 "boot_args: the command line is too long: %zu bytes with the "
				 "arguments that the monitor adds, and the kernel takes %zu",
				 cmdline->length, length_max);
	return 0;
}
