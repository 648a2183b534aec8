#include "base/path.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"

#define WALK_DESCRIPTORS 16

static int too_long(void)
{
	errno = ENAMETOOLONG;
	return -1;
}

bool path_is_same(const char *a, const char *b)
{
	struct stat one, other;

	return text_equal(a, b) || (stat(a, &one) == 0 && stat(b, &other) == 0 &&
				    one.st_dev == other.st_dev && one.st_ino == other.st_ino);
}

int path_make_directories(const char *path, mode_t mode)
{
	char prefix[PATH_MAX];
	const char *end = path;

	while (*end) {
		end = strchrnul(end + 1, '/');
		if (!text_format(prefix, sizeof(prefix), "%.*s", (int)(end - path), path))
			return too_long();
		if (mkdir(prefix, mode) < 0 && errno != EEXIST)
			return -1;
	}
	return 0;
}

static _Thread_local int first_failure;

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	if (remove(path) < 0 && errno != ENOENT && !first_failure)
		first_failure = errno;
	return 0;
}

int path_remove_tree(const char *path)
{
	first_failure = 0;
	if (nftw(path, remove_file, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT)
		return -1;
	errno = first_failure;
	return errno ? -1 : 0;
}

int path_find_installation(char programs[PATH_MAX], char guest[PATH_MAX])
{
	struct stat status = { 0 };

	if (!realpath("/proc/self/exe", programs))
		return -1;
	dirname(programs);
	if (!text_format(guest, PATH_MAX, "%s/guest", programs))
		return too_long();
	if (stat(guest, &status) < 0 && errno != ENOENT)
		return -1;
	if (S_ISDIR(status.st_mode))
		return 0;

	int prefix_length = (int)(strrchr(programs, '/') - programs);

	if (!text_format(guest, PATH_MAX, "%.*s/lib/hutch/guest", prefix_length, programs))
		return too_long();
	return 0;
}
