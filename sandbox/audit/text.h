/* Any bytes as JSON strings, and JSON as ASCII that is safe on a terminal. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/*
 * Nothing is lost: a byte that is no part of a UTF-8 character becomes U+EF00 plus its value, and
 * so does each byte of a character that could be mistaken for one of those.
 */
MUST_CHECK json_t *audit_bytes(const void *bytes, size_t length);
/* The same of a C string. NULL gives NULL, which json_pack()'s "o*" leaves out. */
MUST_CHECK json_t *audit_text(const char *text);

/* Appends compact JSON that is all printable ASCII. */
void audit_append_json(struct buf *out, const json_t *value);
/* The same of an object, without its braces. */
void audit_append_members(struct buf *out, const json_t *object);
/* Appends a string of audit_bytes() in printable ASCII, with C's escapes. */
void audit_append_escaped(struct buf *out, const char *text, size_t length);
/* The same, and in double quotes unless it is plainly one word. */
void audit_append_word(struct buf *out, const json_t *string);
