/* Inside the lab: turns a bare kernel into a host that looks like the one outside. */
#pragma once

#include "base/error.h"

/* Follows the plan in the initramfs, and leaves the caller in the lab's final root. */
MUST_CHECK int system_set_up(struct error *err);

/* Brings up an interface. With an address, it becomes the way to QEMU's user network. */
MUST_CHECK int network_start_loopback(struct error *err);
MUST_CHECK int network_start(const char *interface, struct error *err);

/* Mounts a copy in RAM over a regular file, or over every one below a directory. */
MUST_CHECK int copy_to_ram(const char *path, struct error *err);
