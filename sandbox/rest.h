/* Requests to a monitor's REST API. */
#pragma once

#include "sandbox/monitor.h"

/* PUTs the body that json_pack() makes of the format. A refusal's message goes in the error. */
MUST_CHECK int rest_put(struct monitor *monitor, struct error *err, const char *path,
			const char *format, ...);
