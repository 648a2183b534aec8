/*
 * Reads a run of bytes in a file, and inflates it if it is gzip or zstd. libarchive could inflate,
 * but it ignores gzip's checksum, and hides the bytes that a layer's second digest is of.
 */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "sandbox/image/importer/digest.h"

/* The descriptor is borrowed. */
struct blob {
	int fd;
	uint64_t offset;
	uint64_t size;
	struct digest digest;
};

struct stream;

#define AUTO_STREAM CLEANUP(stream_close)

/* What all the streams of one job add up to. */
struct meter {
	uint64_t stored_bytes;
	uint64_t inflated_bytes;		     /* more than IMAGE_MAX_BYTES is an error */
	void (*advanced)(const struct meter *meter); /* may be NULL */
};

/*
 * At its end, a stream settles the blob's digest, and in `inflated` that of the bytes that it gave,
 * unless that is NULL.
 */
MUST_CHECK struct stream *stream_open(struct blob *blob, struct digest *inflated,
				      struct meter *meter, struct error *err);
bool stream_is_compressed(const struct stream *stream);
/* Lends the next bytes until the next call. Returns how many, which is 0 at the end. */
MUST_CHECK ssize_t stream_read(struct stream *stream, const void **data, struct error *err);
/* Reads the rest, so that every checksum is seen. */
MUST_CHECK int stream_finish(struct stream *stream, struct error *err);
void stream_close(struct stream **stream);
