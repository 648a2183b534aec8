/*
 * The keeper's side of the gateway. The keeper listens where the guest dials, starts a gateway when
 * that happens and none is running, and hears its reports.
 */
#pragma once

#include "sandbox/keeper/requests.h"

MUST_CHECK int egress_start(struct keeper *keeper, struct error *err);
void egress_stop(struct keeper *keeper);

/* Takes a request as network.h has it. By the reply, what is no longer allowed has been cut. */
MUST_CHECK int egress_change_policy(struct keeper *keeper, struct request *request,
				    struct error *err);
