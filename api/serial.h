/* Where the guest's serial port writes, and how fast. */
#pragma once

#include "api/objects.h"

extern const struct api_object serial_object;
