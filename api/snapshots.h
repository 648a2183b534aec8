/* The bodies of PUT /snapshot/create and PUT /snapshot/load. */
#pragma once

#include "api/objects.h"

extern const struct api_object snapshot_create_object;
extern const struct api_object snapshot_load_object;
