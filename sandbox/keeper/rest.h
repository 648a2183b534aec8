/* Requests to a monitor's REST API. */
#pragma once

#include <jansson.h>

#include "sandbox/keeper/monitor.h"

/* Releases the body. NULL, as from a json_pack() that failed, is an error. */
MUST_CHECK int rest_request(struct monitor *monitor, const char *method, const char *path,
			    json_t *body, struct error *err);
