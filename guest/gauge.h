/* Finds out which of the guest's limits are hit while a command runs. */
#pragma once

#include "guest/cgroup.h"

struct gauge {
	const struct cgroup *cgroup;
	uint64_t oom_kills_before;
	uint64_t refused_forks_before;

	struct loop *loop;
	struct timer disk_check;
	bool disk_was_full; /* before the command */
	bool disk_filled;
};

/* Before the command starts. The cgroup may be NULL. */
void gauge_start(struct gauge *gauge, const struct cgroup *cgroup);
/* The disk keeps no count of the writes that it refused, so it has to be looked at now and then. */
void gauge_watch_disk(struct gauge *gauge, struct loop *loop);
/* Returns a set of enum agent_limit. A disk that was full all along counts only on a failure. */
uint32_t gauge_stop(struct gauge *gauge, bool command_failed);
