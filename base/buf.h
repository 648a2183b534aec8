/*
 * A growing run of bytes; all zeroes is an empty one. When memory runs out it sets `failed` and
 * ignores what follows, so that a writer checks once, at the end.
 */
#pragma once

#include "base/cleanup.h"
#include "base/compiler.h"

struct buf {
	uint8_t *data;
	size_t length;
	size_t capacity;
	bool failed;
};

#define AUTO_BUF CLEANUP(buf_free)

void buf_append(struct buf *buf, const void *data, size_t length);
/* Leaves a NUL after the text, which `length` does not count. */
PRINTF(2, 3) void buf_printf(struct buf *buf, const char *format, ...);
/* Appends the low `size` bytes of a value, least significant first. */
void buf_append_le(struct buf *buf, uint64_t value, size_t size);
/* Makes room for `length` more bytes and returns it, or NULL. The caller adds what it wrote. */
MUST_CHECK void *buf_reserve(struct buf *buf, size_t length);
/* Drops the first `length` bytes. */
void buf_consume(struct buf *buf, size_t length);
/* Releases the memory, and leaves the buffer empty and usable. */
void buf_free(struct buf *buf);
