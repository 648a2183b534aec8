/*
 * Paths below a directory that someone else may have written to. These follow no symbolic link and
 * no "..", so they cannot be led out of it. A leading slash means that directory.
 */
#pragma once

#include "base/error.h"

/* Whether the path has at least one name in it, and none is "." or "..". */
bool beneath_is_plain(const char *path);

/* Opens a directory for reading, and makes it and its parents where they are missing. */
MUST_CHECK int beneath_make_directory(int top_fd, const char *path, struct error *err);
/* The same for a file, which is opened with O_PATH. A new one is empty. */
MUST_CHECK int beneath_make_file(int top_fd, const char *path, struct error *err);
