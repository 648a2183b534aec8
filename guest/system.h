/* The duties of PID 1 towards the machine. */
#pragma once

#include "base/error.h"

/* Where the monitor's boot timer is. Each architecture defines it. */
extern const uint64_t system_boot_timer_address;

/* In an initramfs, the kernel leaves that to init. */
MUST_CHECK int system_mount_devices(struct error *err);

/* Tells the monitor that the guest has reached init. */
MUST_CHECK int system_write_boot_timer(struct error *err);

/*
 * Makes a bare root fit to run commands in. A step that fails is reported on the console and the
 * rest still run: a kernel that lacks, say, cgroups is still worth talking to.
 */
void system_prepare(void);

/* Reports on the console what went wrong, when init carries on regardless. */
void system_warn(const struct error *err);
