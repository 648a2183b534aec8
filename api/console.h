/*
 * The standard streams, which carry the guest's serial port and by default the log. Their modes are
 * shared with whoever started the monitor, so each change is undone on the way out.
 */
#pragma once

#include "base/error.h"

/* Call it before opening anything. From here on, a reader that stalls cannot block a write. */
MUST_CHECK int console_open(struct error *err);
/* Undoes everything. Safe in a signal handler, on any thread. */
void console_close(void);

/* False if standard input is a terminal that belongs to another job. */
bool console_has_input(void);
/* Makes reads non-blocking and has a terminal pass every key on, even Ctrl-C; and the reverse. */
void console_take_input(void);
void console_return_input(void);
