#pragma once

#include <archive_entry.h>

#include "sandbox/image/importer/tree.h"

/*
 * What a squashfs can hold of an entry that is not a hard link; strings are kept in the tree. A
 * time is clamped and an ACL is dropped, but whatever else does not fit is an error.
 */
MUST_CHECK int attributes_read(struct attributes *attributes, struct archive_entry *entry,
			       struct tree *tree, struct error *err);
