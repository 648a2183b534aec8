/* A TAP device of the host. Each read or write is a `struct virtio_net_hdr_v1` and one frame. */
#pragma once

#include "base/error.h"

/* Returns a non-blocking descriptor. The kernel creates a missing TAP, for those who may. */
MUST_CHECK int tap_open(const char *name, struct error *err);
/* `offloads` are the TUN_F_* that the frames read from it may use. */
MUST_CHECK int tap_set_offloads(int fd, const char *name, unsigned int offloads, struct error *err);
