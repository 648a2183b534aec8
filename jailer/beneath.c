#include "jailer/beneath.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

#define DIRECTORY_MODE 0755
#define FILE_MODE 0600

bool beneath_is_plain(const char *path)
{
	size_t length = 0;

	for (path += strspn(path, "/"); *path; path += length + strspn(path + length, "/")) {
		length = strcspn(path, "/");
		if (length <= 2 && strspn(path, ".") == length)
			return false;
	}
	return length > 0;
}

static bool is_link(int dir_fd, const char *name)
{
	struct stat status;

	return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
}

static int step_into_directory(int dir_fd, const char *name, struct error *err)
{
	bool made = mkdirat(dir_fd, name, DIRECTORY_MODE) == 0;

	if (!made && errno != EEXIST)
		return error_errno(err, "cannot make the directory %s", name);

	AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 && is_link(dir_fd, name))
		return error_set(err, "%s is a symbolic link", name);
	if (fd < 0)
		return error_errno(err, "cannot open the directory %s", name);
	/* Whatever the umask, the jail's user has to get through. */
	if (made && fchmod(fd, DIRECTORY_MODE) < 0)
		return error_errno(err, "cannot set the mode of %s", name);
	return take_fd(&fd);
}

static int step_onto_file(int dir_fd, const char *name, struct error *err)
{
	struct stat status;

	if (mknodat(dir_fd, name, S_IFREG | FILE_MODE, 0) < 0 && errno != EEXIST)
		return error_errno(err, "cannot make the file %s", name);

	AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot open %s", name);
	if (S_ISLNK(status.st_mode))
		return error_set(err, "%s is a symbolic link", name);
	if (S_ISDIR(status.st_mode))
		return error_set(err, "%s is a directory", name);
	return take_fd(&fd);
}

static int walk(int top_fd, const char *path, int (*last_step)(int, const char *, struct error *),
		struct error *err)
{
	AUTO_CLOSE int fd = -1;
	char names[PATH_MAX];
	char *rest;

	if (!text_copy(names, sizeof(names), path))
		return error_set(err, "the path is too long");
	if (!beneath_is_plain(path))
		return error_set(err, "the path is empty, or has '.' or '..' in it");

	for (char *name = strtok_r(names, "/", &rest), *next; name; name = next) {
		AUTO_CLOSE int parent_fd = take_fd(&fd);

		next = strtok_r(NULL, "/", &rest);
		fd = (next ? step_into_directory : last_step)(parent_fd < 0 ? top_fd : parent_fd,
							      name, err);
		if (fd < 0)
			return -1;
	}
	return take_fd(&fd);
}

int beneath_make_directory(int top_fd, const char *path, struct error *err)
{
	return walk(top_fd, path, step_into_directory, err);
}

int beneath_make_file(int top_fd, const char *path, struct error *err)
{
	return walk(top_fd, path, step_onto_file, err);
}
