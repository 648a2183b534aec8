/* Strings in buffers of a fixed size, and numbers read from strings. */
#pragma once

#include <string.h>

#include "base/compiler.h"

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* These three always terminate the buffer, and are false if they had to cut the text short. */
bool text_copy(char *buffer, size_t size, const char *text);
PRINTF(3, 4) bool text_format(char *buffer, size_t size, const char *format, ...);
PRINTF(3, 4) bool text_append(char *buffer, size_t size, const char *format, ...);

/* Accepts decimal digits and nothing else: no sign, no space, no value above max. */
MUST_CHECK bool text_to_u64(const char *text, uint64_t max, uint64_t *value);
