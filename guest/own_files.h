/* What hutch-init itself puts into a root, which is no change of the user's. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/*
 * Whether hutch-init's work is all that sets a path apart from the image's. A mode of 0 is that of
 * a file that is not there. `image_fd` is the path's directory in the image, or -1.
 */
bool own_files_explain(const char *path, mode_t mode, mode_t image_mode, int image_fd);
