#include "sandbox/keeper/console.h"

#include "base/text.h"
#include "sandbox/guest_text.h"
#include "sandbox/keeper/jail.h"

#define PANIC_MARK "Kernel panic - not syncing: "

static const char *const memory_marks[] = {
	"Out of memory",
	"deadlocked on memory",
	"Failed to allocate",
	"page allocation failure",
};

/* How the monitor's log ends a line about a drive. The guest sees each as just an I/O error. */
static const struct {
	int code;
	const char *hint;
} disk_faults[] = {
	{ ENOSPC, "the host's disk is full, so a write to the sandbox's disk has failed" },
	{ EDQUOT,
	  "the user's quota on the host is used up, so a write to the sandbox's disk has failed" },
	{ EIO, "the host's disk has failed a request of the sandbox's: Input/output error" },
};

static void note_disk_fault(struct console *console, const char *line)
{
	const char *cause = strstr(line, "[" JAIL_ID ":") ? strrchr(line, ':') + 1 : "";

	ARRAY_FOR_EACH(fault, disk_faults) {
		if (*cause && text_equal(cause + 1, strerror(fault->code))) {
			console->disk_fault = fault->hint;
			console->disk_fault_is_news = true;
		}
	}
}

static void end_line(struct console *console)
{
	const char *line = guest_text(console->last_line, sizeof(console->last_line),
				      console->partial, console->partial_length);
	const char *panic = strstr(line, PANIC_MARK);

	if (panic && !console->panic[0])
		text_copy(console->panic, sizeof(console->panic), panic + strlen(PANIC_MARK));
	if (text_after(line, "hutch-init: "))
		text_copy(console->complaint, sizeof(console->complaint), line);
	ARRAY_FOR_EACH(mark, memory_marks)
		console->short_of_memory |= strstr(line, *mark) != NULL;
	note_disk_fault(console, line);
	console->partial_length = 0;
}

void console_add(struct console *console, const char *data, size_t length)
{
	for (const char *end = data + length; data < end; data++) {
		if (*data == '\n' || *data == '\r') {
			if (console->partial_length)
				end_line(console);
		} else if (console->partial_length < sizeof(console->partial)) {
			console->partial[console->partial_length++] = *data;
		}
	}
}
