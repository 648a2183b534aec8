/* The balloon's routes. docs/memory.md says what each does. */
#pragma once

#include "api/objects.h"

extern const struct api_object balloon_object;
extern const struct api_object balloon_size_object;
extern const struct api_object balloon_interval_object;
extern const struct api_object hinting_start_object;

MUST_CHECK int balloon_get_config(struct monitor *monitor, json_t *body, struct reply *reply,
				  struct error *err);
MUST_CHECK int balloon_get_stats(struct monitor *monitor, json_t *body, struct reply *reply,
				 struct error *err);
MUST_CHECK int balloon_get_hinting(struct monitor *monitor, json_t *body, struct reply *reply,
				   struct error *err);
int balloon_stop_hinting(struct monitor *monitor, json_t *body, struct reply *reply,
			 struct error *err);
