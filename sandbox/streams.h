/*
 * This process's standard streams. Other processes share them, so they cannot be made
 * non-blocking; yet a reader that stalls must not hold up a signal or a time limit.
 */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>
#include <termios.h>

#include "base/compiler.h"

/* As read() and write(), but they give up after a moment, with EAGAIN. They use SIGALRM. */
MUST_CHECK ssize_t streams_read(int fd, void *data, size_t length);
MUST_CHECK ssize_t streams_write(int fd, const void *data, size_t length);

/* The size of the first standard stream that is a terminal, or else 24 by 80. */
struct winsize streams_window(void);

struct raw_mode {
	bool entered;
	struct termios before;
};

/* Makes standard input pass every key on, if it is a terminal. */
void streams_enter_raw_mode(struct raw_mode *mode);
void streams_leave_raw_mode(struct raw_mode *mode);
