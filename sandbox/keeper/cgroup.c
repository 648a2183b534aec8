#include "sandbox/keeper/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/random.h"
#include "base/text.h"

#define HIERARCHY "/sys/fs/cgroup"
#define NAME_PREFIX "hutch-"
#define CPU_PERIOD_US 100000
#define EMPTYING_TIMEOUT_MS 10000

static int open_file(const char *path, const char *file, int flags)
{
	char whole[PATH_MAX];

	if (!text_format(whole, sizeof(whole), HIERARCHY "/%s/%s", path, file))
		return -1;
	return open(whole, flags | O_CLOEXEC);
}

int cgroup_check_optional(struct error *err)
{
	const char *chosen = getenv("HUTCH_CGROUP");

	if (!chosen || !*chosen || text_equal(chosen, "none"))
		return 0;
	return error_set(err,
			 "HUTCH_CGROUP: no cgroup with limits can be made in " HIERARCHY
			 "/%s: name "
			 "a version 2 cgroup that is yours and holds no process, or 'none'",
			 chosen + strspn(chosen, "/"));
}

/* This process's own cannot be the parent: one that holds processes hands no controller down. */
static bool find_parent(char path[PATH_MAX])
{
	const char *chosen = getenv("HUTCH_CGROUP");
	AUTO_BUF struct buf lines = { 0 };

	if (chosen && *chosen)
		return !text_equal(chosen, "none") &&
		       text_copy(path, PATH_MAX, chosen + strspn(chosen, "/"));
	buf_append(&lines, "\n", 1);
	if (file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &lines) < 0)
		return false;

	char *own = strstr((char *)lines.data, "\n0::/");

	if (!own)
		return false;
	own += strlen("\n0::");
	own[strcspn(own, "\n")] = '\0';
	*strrchr(own, '/') = '\0';
	return !strstr(own, "/..") && text_copy(path, PATH_MAX, own + !!*own);
}

bool cgroup_choose(char path[PATH_MAX])
{
	struct statfs hierarchy;
	uint32_t number;

	if (statfs(HIERARCHY, &hierarchy) < 0 || hierarchy.f_type != CGROUP2_SUPER_MAGIC ||
	    !find_parent(path))
		return false;

	/* Moving a process between two cgroups takes this of the one above both. */
	AUTO_CLOSE int fd = open_file(path, "cgroup.procs", O_WRONLY);

	random_fill(&number, sizeof(number));
	return fd >= 0 && text_append(path, PATH_MAX, "%s" NAME_PREFIX "%d-%08" PRIx32,
				      *path ? "/" : "", getpid(), number);
}

static bool set_limit(int fd, const char *controller, const char *file, uint64_t limit)
{
	char text[32];

	text_format(text, sizeof(text), "+%s", controller);
	if (faccessat(fd, file, F_OK, 0) < 0 &&
	    file_write_text(fd, "../cgroup.subtree_control", text) < 0)
		return false;
	text_format(text, sizeof(text), "%" PRIu64, limit);
	return file_write_text(fd, file, text) == 0;
}

bool cgroup_create(const char *path, const struct cgroup_limits *limits)
{
	AUTO_CLOSE int root_fd = open(HIERARCHY, O_PATH | O_CLOEXEC);

	if (mkdirat(root_fd, path, ACCESSPERMS & ~(S_IWGRP | S_IWOTH)) < 0)
		return false;

	AUTO_CLOSE int fd = openat(root_fd, path, O_PATH | O_CLOEXEC);
	bool limits_anything = set_limit(fd, "cpu", "cpu.max", limits->cpus * CPU_PERIOD_US);

	limits_anything |= set_limit(fd, "memory", "memory.max", limits->memory_bytes);
	limits_anything |= set_limit(fd, "pids", "pids.max", limits->threads);
	if (!limits_anything)
		unlinkat(root_fd, path, AT_REMOVEDIR);
	return limits_anything;
}

bool cgroup_locate(const char *path, char directory[PATH_MAX])
{
	return *path && text_format(directory, PATH_MAX, HIERARCHY "/%s", path);
}

int cgroup_open(const char *path)
{
	return *path ? open_file(path, ".", O_RDONLY | O_DIRECTORY) : -1;
}

/* Of a file with a key and a number on each line. */
static bool is_nonzero(int fd, const char *key)
{
	char text[KIB] = "";
	const char *line =
		fd_pread_all(fd, text, sizeof(text) - 1, 0) < 0 ? NULL : strstr(text, key);

	return line && line[strlen(key)] != '0';
}

bool cgroup_ran_out_of_memory(const char *path)
{
	AUTO_CLOSE int fd = *path ? open_file(path, "memory.events", O_RDONLY) : -1;

	return is_nonzero(fd, "oom_kill ");
}

void cgroup_remove(const char *path)
{
	if (!path || !*path)
		return;

	AUTO_CLOSE int root_fd = open(HIERARCHY, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int events_fd = open_file(path, "cgroup.events", O_RDONLY);

	while (is_nonzero(events_fd, "populated ") &&
	       poll(&(struct pollfd){ events_fd, POLLPRI }, 1, EMPTYING_TIMEOUT_MS) > 0)
		;
	unlinkat(root_fd, path, AT_REMOVEDIR);
}

/* One that holds a process cannot be removed, so a mistake about its maker does no harm. */
void cgroup_sweep(const char *path)
{
	DIR *parent = *path ? fdopendir(open_file(path, "..", O_RDONLY | O_DIRECTORY)) : NULL;
	const struct dirent *child;

	if (!parent)
		return;
	while ((child = readdir(parent))) {
		const char *maker = text_after(child->d_name, NAME_PREFIX) ?: "";
		char *rest;
		long pid = strtol(maker, &rest, 10);

		if (pid > 0 && *rest == '-' && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
			unlinkat(dirfd(parent), child->d_name, AT_REMOVEDIR);
	}
	closedir(parent);
}
