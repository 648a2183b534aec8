/*
 * A version 2 cgroup for a monitor and its gateway, beside the one that this process is in. The
 * machine's size is the first limit; this holds even a monitor that has been taken over.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

struct cgroup_limits {
	uint64_t cpus;
	uint64_t memory_bytes;
	uint64_t threads;
};

/* Fails if the user has asked for one, so that a monitor is not to go without. */
MUST_CHECK int cgroup_check_optional(struct error *err);
/* A name for one, from the hierarchy's root. False if this user has nowhere to make it. */
MUST_CHECK bool cgroup_choose(char path[PATH_MAX]);
/* Sets the limits whose controllers can be had. False, leaving nothing, if none can. */
MUST_CHECK bool cgroup_create(const char *path, const struct cgroup_limits *limits);
/* The path of its directory. False for "". */
MUST_CHECK bool cgroup_locate(const char *path, char directory[PATH_MAX]);
/* Its directory, or -1 for "". */
MUST_CHECK int cgroup_open(const char *path);
/* Whether the kernel has killed a process there for lack of memory. */
bool cgroup_ran_out_of_memory(const char *path);
/* Its processes must have been killed. NULL and "" stand for none. */
void cgroup_remove(const char *path);
/* Removes those beside it whose makers have ended. */
void cgroup_sweep(const char *path);
