#pragma once

#include <sys/types.h>

/* As fork(), but the child starts in the version 2 cgroup whose directory this is, unless it is -1.
 */
pid_t cgroup_fork(int cgroup_fd);
