/* Where the characters are, in bytes that may or may not be UTF-8. */
#pragma once

#include "base/buf.h"

/*
 * Returns the size of the character at the start of at least one byte, and gives its code point.
 * If there is none, or it is overlong or a surrogate, it returns 0 and gives that first byte.
 */
size_t utf8_decode(const uint8_t *data, size_t length, uint32_t *point);

/* Appends them with U+FFFD for each byte that is no part of a character. Returns how many were. */
size_t utf8_append(struct buf *out, const void *data, size_t length);

/* For a cut between characters: the length without a last one that is unfinished. */
size_t utf8_whole_length(const uint8_t *data, size_t length);
/* And how many bytes at the start are the rest of an earlier one. */
size_t utf8_leftover(const uint8_t *data, size_t length);
