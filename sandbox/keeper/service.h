/* What a keeper sets up for each monitor that it starts, once the guest's agent can be reached. */
#pragma once

#include "sandbox/keeper/keeper.h"

struct service {
	/* After a boot or a restore. Failure ends the sandbox. It may be NULL. */
	int (*start)(struct keeper *keeper, struct error *err);
	/* Before the monitor is destroyed, even if the service was never started. So may this. */
	void (*stop)(struct keeper *keeper);
};

MUST_CHECK int services_start(struct keeper *keeper, struct error *err);
void services_stop(struct keeper *keeper);
