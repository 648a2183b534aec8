/* Any bytes as JSON strings, and back. No I/O. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

void base64_append(struct buf *out, const uint8_t *data, size_t length);
/* Passes over line ends. False if it is not base64. */
MUST_CHECK bool base64_decode(struct buf *out, const char *text, size_t length);

/* Of a buffer that holds UTF-8. NULL if the buffer has failed. */
MUST_CHECK json_t *encoding_string(const struct buf *text);
