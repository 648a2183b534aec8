/* PUT /cpu-config. docs/cpu.md has its form. */
#pragma once

#include "api/objects.h"

extern const struct api_object cpu_config_object;
