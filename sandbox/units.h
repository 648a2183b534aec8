/* Sizes and times as people type them. These are option setters, and refuse zero. */
#pragma once

#include "base/options.h"

/* For a setter to call: a whole number from 1 to `max`, into a uint64_t. */
MUST_CHECK int units_count(void *field, const char *value, uint64_t max, struct error *err);
/* Into a uint64_t, rounded up: `512m`, `512MiB`, `1.5G`. Every unit is a power of 1024. */
option_setter units_size_mib;
/* The reverse, to a tenth of the largest unit that fits: `512M`, `1.5G`. Returns the buffer. */
const char *units_format_size(char *buffer, size_t size, uint64_t bytes);
/* Into a uint64_t, rounded up: `500ms`, `90s`, `1h30m`, `1.5d`. A number alone is seconds. */
option_setter units_time_ms;
