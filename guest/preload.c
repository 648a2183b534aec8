#include "guest/preload.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "guest/cgroup.h"

#define BYTES_MAX (8 * MIB)

/* What nearly every command needs. The directories, which are PATH's, are only looked up. */
static const char *const patterns[] = {
	"/bin/sh",     "/etc/passwd", "/etc/group",	"/etc/ld.so.cache", "/usr/local/*bin/.",
	"/usr/*bin/.", "/*bin/.",     "/lib*/ld-*.so*", "/lib*/libc.so.6",  "/lib/*/libc.so.6",
};

/* Returns how much it has read. Opening anything but a regular file could hold the agent up. */
static size_t read_through(const char *path, size_t limit)
{
	static uint8_t unwanted[16 * KIB];
	struct stat status;
	size_t total = 0;
	ssize_t count;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return 0;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	while ((count = read(fd, unwanted, MIN(sizeof(unwanted), limit - total))) > 0)
		total += (size_t)count;
	return total;
}

int preload_serve(struct request *request, struct error *err)
{
	size_t left = BYTES_MAX;

	ARRAY_FOR_EACH(pattern, patterns) {
		CLEANUP(globfree) glob_t found = { 0 };

		glob(*pattern, GLOB_NOSORT, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++)
			left -= read_through(found.gl_pathv[i], left);
	}
	cgroup_make_spare();
	return 0;
}
