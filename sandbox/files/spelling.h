/* A file system that ignores case takes more than capitals for another spelling of a name. */
#pragma once

#include <limits.h>

/*
 * Gives the name as such a file system may read it: with ASCII for the characters that fold to
 * ASCII, and without invisible characters or the dots and spaces at its end. Capitals are left.
 */
void spelling_simplify(const char *name, char plain[NAME_MAX + 1]);
