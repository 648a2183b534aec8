/* The state in which vCPUs leave the firmware that this machine does not have. */
#pragma once

#include "boot/boot.h"

/* For every vCPU, after its CPUID is set. */
MUST_CHECK int entry_set_msrs(int vcpu_fd, struct error *err);
/* For the first. The guest starts the others itself. */
MUST_CHECK int entry_set_registers(int vcpu_fd, const struct boot_entry *entry, struct error *err);
