/* Sizes and times as people type them. These are option setters, and refuse zero. */
#pragma once

#include "base/options.h"

/* Into a uint64_t, rounded up: `512m`, `512MiB`, `1.5G`. Every unit is a power of 1024. */
option_setter units_size_mib;
/* Into a uint64_t, rounded up: `500ms`, `90s`, `1h30m`, `1.5d`. A number alone is seconds. */
option_setter units_time_ms;
