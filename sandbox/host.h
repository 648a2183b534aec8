/* What a host needs to run sandboxes, and how to get what it lacks. */
#pragma once

#include "base/error.h"

struct host_lack {
	struct error cause;
	const char *remedy;
};

/* Returns -1 and fills in the lack if the need is not met. */
typedef int host_check(struct host_lack *lack);

struct host_need {
	const char *name;
	host_check *check;
	bool slow_to_check;
};

/* Ends with one that has no name. */
extern const struct host_need host_needs[];

/* Fails at the first need that is not met, with its remedy. Skips those that are slow to check. */
MUST_CHECK int host_require_needs(struct error *err);

#define HOST_USE_THE_LAB "use the lab, an emulated host: hutch-lab -- hutch run ..."

/* Each architecture defines the rest. */
host_check host_check_virtualization;
/* Whether KVM can give this new machine the interrupt controller that hutch needs. */
MUST_CHECK int host_check_interrupts(int vm_fd, struct error *err);
/* What the guest's kernel is told on this architecture: its console, how to reset, what to skip. */
extern const char host_guest_arguments[];
