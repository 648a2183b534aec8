#pragma once

#include <sys/types.h>

/*
 * As fork(), but the child starts in the version 2 cgroup whose directory this is, unless it is -1.
 */
pid_t cgroup_fork(int cgroup_fd);
/* The same, but it is a child of this process's parent. */
pid_t cgroup_fork_sibling(int cgroup_fd);
