/* Programs that hutch runs for its own ends. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/*
 * With no input and no environment, and in a session of its own, so that Ctrl-C does not reach it.
 * Both of its outputs go to `output_fd`, and `cgroup_fd` is as for cgroup_fork(). Returns its
 * status, as from waitpid(), or -1 with errno.
 */
MUST_CHECK int child_run(char *const argv[], int output_fd, int cgroup_fd);
