/* The host's side of the metadata service: /mmds, /mmds/config and --metadata. */
#pragma once

#include "api/objects.h"

extern const struct api_object mmds_config_object;

/* The routes of the data, which has no schema. */
MUST_CHECK int metadata_get(struct monitor *monitor, json_t *body, struct reply *reply,
			    struct error *err);
MUST_CHECK int metadata_put(struct monitor *monitor, json_t *body, struct reply *reply,
			    struct error *err);
MUST_CHECK int metadata_patch(struct monitor *monitor, json_t *body, struct reply *reply,
			      struct error *err);

MUST_CHECK int metadata_load(struct monitor *monitor, const char *path, struct error *err);
