/* Requests to a monitor's REST API. */
#pragma once

#include <jansson.h>

#include "sandbox/monitor.h"

struct rest_put {
	const char *path;
	json_t *body; /* NULL, as from a json_pack() that failed, is an error */
};

/* Makes the requests in order until one fails, with the monitor's reason. Releases every body. */
MUST_CHECK int rest_put_all(struct monitor *monitor, const struct rest_put *requests, size_t count,
			    struct error *err);
