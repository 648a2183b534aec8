/* A whole machine as one JSON object: the config file, and the reply to GET /vm/config. */
#pragma once

#include "api/objects.h"

enum {
	SECTION_REQUIRED = 1 << 0,
	SECTION_LIST = 1 << 1,
	SECTION_UNREPORTED = 1 << 2,
	SECTION_OR_PATH = 1 << 3, /* of a file that holds the object */
};

struct config_section {
	const char *key;
	const struct api_object *object;
	unsigned int flags;
	const char *unbuilt; /* the feature, if it has no object yet */
};

/* In the order in which they are applied. The last has no key. */
extern const struct config_section config_sections[];

/* After a failure, a part of the file may be in effect. */
MUST_CHECK int config_load(struct monitor *monitor, const char *path, struct error *err);
/* Returns NULL if memory has run out. */
MUST_CHECK json_t *config_report(const struct monitor *monitor);
