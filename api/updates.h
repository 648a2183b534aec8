/* PATCH of the drives and interfaces of a machine that has started. */
#pragma once

#include "api/objects.h"

extern const struct api_object drive_update_object;
extern const struct api_object interface_update_object;
