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
 * With no environment, no input and one output, and in a session of its own, so that Ctrl-C does
 * not reach it. Returns its status, as from waitpid().
 */
MUST_CHECK int child_run(char *const argv[], int output_fd);
/*
 * Starts one likewise, but as cgroup_fork_sibling() does, and returns once the program has been
 * executed. If `*pid` is positive, this process's parent has to reap it, even after a failure.
 */
MUST_CHECK int child_start_sibling(char *const argv[], struct child_streams streams, int cgroup_fd,
				   pid_t *pid);
