/* Paths in the file system. Like system calls, these fail with -1 and errno. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/compiler.h"

/* Whether the two are equal, or lead to one file that exists. */
bool path_is_same(const char *a, const char *b);

/* Makes a directory and its missing parents. Those that exist are left as they are. */
MUST_CHECK int path_make_directories(const char *path, mode_t mode);

/* Deletes what it can of a file or a tree, and follows no link. Fails if any of it is left. */
int path_remove_tree(const char *path);

/*
 * Finds the directory of the running program, and that of the guests' files: beside the program, as
 * in a build folder, or else as `meson install` lays them out. Both paths are absolute.
 */
MUST_CHECK int path_find_installation(char programs[PATH_MAX], char guest[PATH_MAX]);
