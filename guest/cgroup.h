/*
 * A cgroup for each command, under /sys/fs/cgroup/commands. It holds all the command's descendants
 * but those that root moves out, as a container engine does.
 */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

struct cgroup;

/* Until this has succeeded, commands get no cgroup. */
MUST_CHECK int cgroup_prepare(struct error *err);
/*
 * Keeps memory, process ids and a share of the CPU out of the commands' reach, for the agent; and
 * process ids out of any one command's, for the next.
 */
MUST_CHECK int cgroup_limit_commands(struct error *err);

/* Does the work of the next cgroup_create() now. */
void cgroup_make_spare(void);
/* NULL if none can be had, which the functions below all accept. */
struct cgroup *cgroup_create(void);
/* For cgroup_fork(). */
int cgroup_directory(const struct cgroup *cgroup);
/* Sends SIGKILL to all its processes, even those that are just being forked. */
void cgroup_kill(const struct cgroup *cgroup);
/* Removes it, as soon as its last process has gone. */
void cgroup_release(struct cgroup *cgroup, struct loop *loop);

/* How many of its processes were killed for lack of memory. With NULL: of the whole system's. */
uint64_t cgroup_count_oom_kills(const struct cgroup *cgroup);
/* How many forks were refused by its own limit, or by the one that all commands share. */
uint64_t cgroup_count_refused_forks(const struct cgroup *cgroup);
