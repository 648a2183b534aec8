/* Why a machine has ended, in a user's terms, from its console and its monitor's status. */
#pragma once

#include "sandbox/keeper/machine.h"

/* The monitor must have ended. Returns whether that was only because the guest shut down. */
bool explain_end(const struct machine *machine, struct error *err);

/*
 * After a failure: if the guest or the monitor has died, these replace the error. They return -1.
 */
int explain_loss(struct machine *machine, struct error *err);
int explain_failed_request(struct machine *machine, struct error *err);
int explain_failed_boot(struct machine *machine, struct error *err);
/* Adds to the reason for a stop that the guest had to be killed. */
void explain_stuck_shutdown(const struct machine *machine, struct error *reason);
