/* The veth pair between the guest's network namespace, the inside, and the agent's, the outside. */
#pragma once

#include "base/error.h"

/* From the range for benchmarks, and a private one whose random part spells "hutch". */
#define LINK_ROUTER_V4 "198.19.0.1"
#define LINK_GUEST_V4 "198.19.0.2"
#define LINK_ROUTER_V6 "fd68:7574:6368::1"
#define LINK_GUEST_V6 "fd68:7574:6368::2"

#define LINK_OUTSIDE_INDEX 101

/* Each is called in the namespace that it is named for, in this order. */
MUST_CHECK int link_make_outside(int inside_namespace_fd, struct error *err);
MUST_CHECK int link_configure_inside(struct error *err);
