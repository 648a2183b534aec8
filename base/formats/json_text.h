/*
 * Between JSON's text and Jansson's values. When an allocation fails, Jansson's own functions for
 * that call it a syntax error, or go on without a character or a key.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* As json_loadb(), but it fails with errno: ENOMEM, or else EBADMSG. For one thread at a time. */
MUST_CHECK json_t *json_text_parse(const void *text, size_t length, size_t flags,
				   json_error_t *fault);
/* As json_dumps(), but it fails with ENOMEM. So does a NULL, which there was no memory to make. */
MUST_CHECK char *json_text_format(const json_t *value, size_t flags);
/* The same onto a buffer, with no NUL. A failure marks the buffer as failed. */
void json_text_append(struct buf *text, const json_t *value, size_t flags);

/* A string of any bytes, with U+FFFD for each that is not UTF-8. NULL if memory has run out. */
MUST_CHECK json_t *json_from_text(const char *text);
