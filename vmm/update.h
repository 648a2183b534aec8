/* Changes to the devices of a machine, running or paused. One that fails has changed nothing. */
#pragma once

#include "vmm/vm.h"

struct drive_update {
	char id[DEVICE_ID_SIZE];
	struct limiter_config limits; /* a bucket that is not set stays as it is */
	char path[PATH_MAX];	      /* empty to keep the file */
};

struct interface_update {
	char id[DEVICE_ID_SIZE];
	struct limiter_config rx_limits;
	struct limiter_config tx_limits;
};

MUST_CHECK int vm_update_drive(struct vm *vm, const struct drive_update *update, struct error *err);
MUST_CHECK int vm_update_interface(struct vm *vm, const struct interface_update *update,
				   struct error *err);
