/*
 * What commands ask of a keeper. A keeper outlives an upgrade of hutch, so a request never changes
 * once it is released.
 */
#pragma once

#include "sandbox/keeper/keeper.h"

struct request {
	const json_t *message;

	json_t *reply; /* an object, for the handler to add to */
	int reply_fd;  /* to be sent with it and closed, or -1 */
};

MUST_CHECK int request_serve(struct keeper *keeper, struct request *request, struct error *err);
