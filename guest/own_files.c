#include "guest/own_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "guest/assign.h"
#include "guest/egress/egress.h"

#define FILE_SIZE_MAX (16 * MIB)

static bool is_mount_point(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool holds(const char *path, const char *text)
{
	AUTO_BUF struct buf contents = { 0 };

	return text && file_read(AT_FDCWD, path, FILE_SIZE_MAX, &contents) == 0 &&
	       contents.length == strlen(text) && text_equal((char *)contents.data ?: "", text);
}

static bool is_own_file(const char *path, mode_t image_mode, int image_fd)
{
	AUTO_BUF struct buf original = { 0 };
	AUTO_BUF struct buf expected = { 0 };

	if (text_equal(path, EGRESS_RESOLV_CONF))
		return holds(path, egress_resolv_conf);
	if (!assign_writes(path) ||
	    (S_ISREG(image_mode) &&
	     file_read(image_fd, strrchr(path, '/') + 1, FILE_SIZE_MAX, &original) < 0))
		return false;
	assign_compose(path, (char *)original.data ?: "", &expected);
	return holds(path, (char *)expected.data);
}

bool own_files_explain(const char *path, mode_t mode, mode_t image_mode, int image_fd)
{
	if (S_ISREG(mode))
		return is_own_file(path, image_mode, image_fd);
	return S_ISDIR(mode) && !S_ISDIR(image_mode) &&
	       (text_equal(path, "/etc") || text_equal(path, "/tmp") || is_mount_point(path));
}
