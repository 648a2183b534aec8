/* The guest's outgoing connections. Each connect() waits for the host's verdict. */
#pragma once

#include "guest/egress/egress.h"

/* In the outside namespace. */
MUST_CHECK int outbound_start(struct loop *loop, egress_dialler *dialler, struct error *err);
