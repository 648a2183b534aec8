#pragma once

#include "base/compiler.h"

/* Connects to a vsock port of the host's. Returns a blocking descriptor, or -1 with errno. */
MUST_CHECK int dial_host(uint32_t port);
