/* The files that make up an image, in a directory or in a tar archive, which is read in place. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "sandbox/image/importer/stream.h"

/* All zeroes is a closed one. */
struct bundle {
	bool is_directory;
	bool is_compressed;
	struct blob whole; /* of a directory, only the descriptor */
	struct blob spare; /* an empty scratch file, to inflate it into */
	json_t *members;   /* by path: [offset, size], or the path that a link leads to */
	struct buf opened; /* descriptors */
};

#define AUTO_BUNDLE CLEANUP(bundle_close)

/*
 * Borrows the descriptor. What cannot be read twice is copied to a scratch file first. It parses
 * nothing, and after it no file is opened but those in a directory.
 */
MUST_CHECK int bundle_open(struct bundle *bundle, int fd, struct error *err);
/*
 * Lists an archive's members, for the functions below. With `may_be_root`, it gives up and lists
 * none as soon as they are plainly those of a root file system.
 */
MUST_CHECK int bundle_index(struct bundle *bundle, bool may_be_root, struct error *err);
bool bundle_has(const struct bundle *bundle, const char *path);
/* Says where a file is, and leaves the blob's digest alone. It lasts as long as the bundle. */
MUST_CHECK int bundle_find(struct bundle *bundle, const char *path, struct blob *blob,
			   struct error *err);
/* Parses a file, which has to match the digest if that is known. */
MUST_CHECK json_t *bundle_read_json(struct bundle *bundle, const char *path, struct digest digest,
				    struct error *err);
void bundle_close(struct bundle *bundle);
