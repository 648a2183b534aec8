/* libarchive's tar reader on a stream, with its leniency taken out. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "sandbox/image/importer/stream.h"

/* All zeroes is a closed one. */
struct tar_reader {
	struct archive *archive;
	struct stream *stream;
	struct error stream_error;
	bool saw_end_marker;
};

#define AUTO_TAR_READER CLEANUP(tar_reader_close)

/* The arguments after the first are stream_open()'s. */
MUST_CHECK int tar_reader_open(struct tar_reader *reader, struct blob *blob,
			       struct digest *inflated, struct meter *meter, struct error *err);
/* Returns 1 and an entry that has a path, or 0 once the stream has been read to its end. */
MUST_CHECK int tar_reader_next(struct tar_reader *reader, struct archive_entry **entry,
			       struct error *err);
/* Exactly so much of the entry's contents, in which holes are zeroes. */
MUST_CHECK int tar_reader_read(struct tar_reader *reader, void *data, size_t length,
			       struct error *err);
/* Where in the stream the contents of the entry that was just returned start. */
uint64_t tar_reader_position(const struct tar_reader *reader);
void tar_reader_close(struct tar_reader *reader);
