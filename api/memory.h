/* E2B's routes, for a client that reads the guest's memory out of the monitor by itself. */
#pragma once

#include "api/objects.h"

MUST_CHECK int memory_get_mappings(struct monitor *monitor, json_t *body, struct reply *reply,
				   struct error *err);
MUST_CHECK int memory_get_resident(struct monitor *monitor, json_t *body, struct reply *reply,
				   struct error *err);
MUST_CHECK int memory_get_dirty(struct monitor *monitor, json_t *body, struct reply *reply,
				struct error *err);
