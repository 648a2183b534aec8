/*
 * A position in a list of buffers, read or written as one stream however it is cut up. A cursor
 * never changes the list, so a copy of a cursor is a bookmark.
 */
#pragma once

#include <sys/uio.h>

#include "base/compiler.h"

struct iov_cursor {
	const struct iovec *vec; /* the current buffer */
	size_t offset;		 /* within it */
	size_t left;		 /* bytes from here to the cursor's end */
};

struct iov_cursor iov_cursor(const struct iovec *vec, size_t count);

/* Each of these moves exactly `length` bytes, or is false and does nothing if fewer are left. */
MUST_CHECK bool iov_read(struct iov_cursor *cursor, void *data, size_t length);
MUST_CHECK bool iov_write(struct iov_cursor *cursor, const void *data, size_t length);

/* Moves on by `length` bytes, or to the end. */
void iov_skip(struct iov_cursor *cursor, size_t length);
/* The same, and returns a cursor over the bytes that were passed. */
struct iov_cursor iov_take(struct iov_cursor *cursor, size_t length);

/* Lists what is left, for readv() and its kin, in up to `capacity` entries. Returns how many. */
size_t iov_export(struct iov_cursor cursor, struct iovec *vec, size_t capacity);
