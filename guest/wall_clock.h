/*
 * Keeps the wall clock right across restores. A restored guest's clocks go on from the instant of
 * its snapshot, so it shows as a leap of the host's clock, which Linux offers as a PTP device,
 * ahead of the guest's monotonic one. The wall clock is left alone until such a leap.
 */
#pragma once

#include "base/loop.h"

struct wall_clock {
	int host_fd;	 /* -1 if the kernel or the host does not offer that clock */
	int64_t lead_ns; /* the host's time less the monotonic time, at most */
	struct watch kernel_log;
};

/* Catches up by itself from now on, whenever the kernel reports a restore. */
void wall_clock_start(struct wall_clock *clock, struct loop *loop);
/* For what must not see the old time, since that report may come later. Costs one hypercall. */
void wall_clock_catch_up(struct wall_clock *clock);
