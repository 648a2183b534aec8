/* The last steps: from a privileged process in a finished jail to the monitor. */
#pragma once

#include "jailer/config.h"

struct launch {
	const struct config *config;
	uint64_t start_time_ns;
	uint64_t cpu_time_ns; /* what the jailer used before it made the monitor's process */
	int null_fd;
	int parent_fd; /* a pidfd, with --die-with-parent */
};

/* Takes what will be out of reach in the jail, and closes the descriptors that were inherited. */
MUST_CHECK int launch_prepare(struct launch *launch, const struct config *config,
			      struct error *err);

/* Becomes the monitor or, if that has to be another process, returns once it is executing. */
MUST_CHECK int launch_monitor(struct launch *launch, struct error *err);
