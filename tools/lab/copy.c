/*
 * Inside the lab: replaces the host's files with copies in RAM. Opening a file of the host's, or
 * following a link, means waiting for the host, however much is cached; and a counted lab's clock
 * leaps ahead whenever it waits.
 */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/text.h"
#include "tools/lab/plan.h"
#include "tools/lab/system.h"

#define WALK_FDS 16

static int mount_copy(const char *path, const struct stat *status)
{
	const struct timespec times[] = { status->st_atim, status->st_mtim };
	char copy_path[] = LAB_DIR "/copy-XXXXXX";
	AUTO_CLOSE int original = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int copy = mkostemp(copy_path, O_CLOEXEC);

	if (original < 0 || copy < 0 || fd_copy(original, copy) < 0 ||
	    fchmod(copy, status->st_mode) < 0 || futimens(copy, times) < 0)
		return -1;
	return mount(copy_path, path, NULL, MS_BIND, NULL);
}

/*
 * The overlay makes its own copy of whatever is touched. Only a file in a shared directory needs a
 * mount, which is as well: each one slows down every jail that is made.
 */
static int copy_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs file_system;

	if (type == FTW_DNR || type == FTW_NS || fd < 0 || fstatfs(fd, &file_system) < 0)
		return -1;
	if (file_system.f_type == OVERLAYFS_SUPER_MAGIC)
		return lchown(path, -1, -1);
	if (file_system.f_type == FUSE_SUPER_MAGIC && S_ISREG(status->st_mode))
		return mount_copy(path, status);
	return 0;
}

static int copy_links_along(const char *path);

static int copy_if_link(const char *path)
{
	char target[PATH_MAX] = "", next[PATH_MAX];
	struct stat status;

	if (readlink(path, target, sizeof(target) - 1) < 0)
		return errno == EINVAL ? 0 : -1;
	if (lstat(path, &status) < 0 || copy_entry(path, &status, FTW_SL, NULL) < 0)
		return -1;

	int base_length = *target == '/' ? 0 : (int)(strrchr(path, '/') + 1 - path);

	text_format(next, sizeof(next), "%.*s%s", base_length, path, target);
	return copy_links_along(next);
}

static int copy_links_along(const char *path)
{
	char prefix[PATH_MAX];
	const char *end = path;

	while (*end) {
		end = strchrnul(end + 1, '/');
		text_format(prefix, sizeof(prefix), "%.*s", (int)(end - path), path);
		if (copy_if_link(prefix) < 0)
			return -1;
	}
	return 0;
}

int copy_to_ram(const char *path, struct error *err)
{
	char real_path[PATH_MAX];

	/* Resolving it first rules out a loop of links. */
	if (!realpath(path, real_path) || copy_links_along(path) < 0 ||
	    nftw(real_path, copy_entry, WALK_FDS, FTW_PHYS) < 0)
		return error_errno(err, "cannot copy %s into the lab's RAM", path);
	return 0;
}
