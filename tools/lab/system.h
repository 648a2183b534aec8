/* Inside the lab: turns a bare kernel into a host that looks like the one outside. */
#pragma once

#include "base/error.h"

/* Follows the plan in the initramfs, and leaves the caller in the lab's final root. */
MUST_CHECK int system_set_up(struct error *err);

MUST_CHECK int network_start_loopback(struct error *err);
/* Makes the interface the way to QEMU's user network. */
MUST_CHECK int network_start(const char *interface, struct error *err);

/* Moves a file, or all below a directory, into RAM, with the links that lead to it. */
MUST_CHECK int copy_to_ram(const char *path, struct error *err);
