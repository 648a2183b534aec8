/*
 * What the jailer, the monitor and the guest's serial port print. It is read only to explain a
 * failure, so all that is kept is a few lines, made safe to show.
 */
#pragma once

#include "base/compiler.h"

#define CONSOLE_LINE_MAX 400

/* All zeroes is one on which nothing has been printed. */
struct console {
	char panic[CONSOLE_LINE_MAX];	  /* the reason that the kernel gave, if it panicked */
	char complaint[CONSOLE_LINE_MAX]; /* the last words of hutch-init */
	char last_line[CONSOLE_LINE_MAX];
	bool short_of_memory;
	const char *disk_fault; /* the latest of the host's, in a user's terms; or NULL */
	bool disk_fault_is_news;

	char partial[CONSOLE_LINE_MAX];
	size_t partial_length;
};

void console_add(struct console *console, const char *data, size_t length);
