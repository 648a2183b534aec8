/* Where hutch's other files are, and where it keeps its own. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Absolute, and free of symbolic links. */
struct installation {
	char jailer[PATH_MAX];
	char vmm[PATH_MAX];
	char kernel[PATH_MAX];
	char initrd[PATH_MAX];
	char root_image[PATH_MAX];
	char gateway[PATH_MAX]; /* not looked for, as most sandboxes never start it */
};

/* Looks beside this program, as in a build folder, and then as `meson install` lays them out. */
MUST_CHECK int paths_find_installation(struct installation *installation, struct error *err);

/* The path of a program that only hutch starts, which may not exist. */
MUST_CHECK int paths_find_helper(char path[PATH_MAX], const char *program, struct error *err);

/* The user's private directory, absolute and free of symbolic links. Makes it if need be. */
MUST_CHECK int paths_make_home(char path[PATH_MAX], struct error *err);
