/* Processes that hutch starts for its own ends. Each of these fails with -1 and errno. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* A descriptor above 2 for each, or -1 for /dev/null. */
struct child_streams {
	int input, output, error;
};

/* In a new process, makes these its standard streams. */
MUST_CHECK int child_take_streams(struct child_streams streams);

/*
 * With no environment, and in a session of its own, so that Ctrl-C does not reach it. `cgroup_fd`
 * is as for cgroup_fork(). It returns once the program has been executed.
 */
MUST_CHECK pid_t child_start(char *const argv[], struct child_streams streams, int cgroup_fd);
/* The same, with no input and one output. Returns its status, as from waitpid(). */
MUST_CHECK int child_run(char *const argv[], int output_fd, int cgroup_fd);
