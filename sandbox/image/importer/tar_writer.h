/*
 * Writes the one dialect of tar that mksquashfs 4.5 reads faithfully: GNU's long names and binary
 * numbers, with pax records for extended attributes alone. In a pax record it would strip the `/`
 * or `../` off a link's target, and it would look an owner's name up on the host. No writer of
 * libarchive's mixes the two.
 */
#pragma once

#include "base/buf.h"
#include "sandbox/image/importer/tree.h"

/* Give it a descriptor, and free `pending` at the end. */
struct tar_writer {
	int fd;
	struct buf pending;
	uint64_t position;
};

/* With `first_path`, it is a hard link to that. Otherwise a regular file's contents come next. */
MUST_CHECK int tar_write_header(struct tar_writer *writer, const char *path,
				const struct attributes *attributes, const char *first_path,
				struct error *err);
MUST_CHECK int tar_write_contents(struct tar_writer *writer, const void *data, size_t length,
				  struct error *err);
MUST_CHECK int tar_write_end(struct tar_writer *writer, struct error *err);
