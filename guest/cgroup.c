#include "guest/cgroup.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"

#define TOP "/sys/fs/cgroup"
#define COMMANDS TOP "/commands"
#define CONTROLLERS "+cpu +memory +pids"
#define AGENT_MEMORY (4 * MIB)
#define WALK_FDS 8

struct cgroup {
	char path[sizeof(COMMANDS "/18446744073709551615")];
	int fd;
	struct watch emptied; /* on cgroup.events, once it is released */
};

static int commands_fd = -1;
static struct cgroup *spare;
static uint64_t processes_per_command; /* 0 for no limit */

/* The number after the key, which starts a line; or 0. */
static uint64_t read_number(int dir_fd, const char *path, const char *key)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(dir_fd, path, MIB, &text) < 0)
		return 0;
	for (char *rest = (char *)text.data; rest;) {
		const char *value = text_after(strsep(&rest, "\n"), key);

		if (value)
			return strtoull(value, NULL, 10);
	}
	return 0;
}

static int write_number(int dir_fd, const char *path, uint64_t value)
{
	char text[24];

	text_format(text, sizeof(text), "%" PRIu64, value);
	return file_write_text(dir_fd, path, text);
}

static int make_and_open(const char *path)
{
	return mkdir(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int cgroup_prepare(struct error *err)
{
	commands_fd = make_and_open(COMMANDS);
	return commands_fd < 0 ? error_errno(err, "cannot create " COMMANDS) : 0;
}

int cgroup_limit_commands(struct error *err)
{
	uint64_t threads = read_number(AT_FDCWD, "/proc/sys/kernel/threads-max", "");
	uint64_t ids = read_number(AT_FDCWD, "/proc/sys/kernel/pid_max", "");
	uint64_t memory = read_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:") * KIB;
	uint64_t processes = MIN(threads, ids);

	/* The kernel's own needs, which it charges to nobody, grow with the memory in use. */
	memory -= MIN(memory / 2, AGENT_MEMORY + memory / 64);
	if (file_write_text(AT_FDCWD, TOP "/cgroup.subtree_control", CONTROLLERS) < 0 ||
	    file_write_text(commands_fd, "cgroup.subtree_control", CONTROLLERS) < 0 ||
	    write_number(commands_fd, "memory.max", memory) < 0 ||
	    write_number(commands_fd, "pids.max", processes / 4 * 3) < 0)
		return error_errno(err, "cannot set limits on " COMMANDS);
	processes_per_command = processes / 2;
	return 0;
}

static struct cgroup *make_new(void)
{
	static uint64_t serial;
	AUTO_FREE struct cgroup *cgroup = commands_fd < 0 ? NULL : calloc(1, sizeof(*cgroup));

	if (!cgroup)
		return NULL;
	text_format(cgroup->path, sizeof(cgroup->path), COMMANDS "/%" PRIu64, ++serial);
	cgroup->fd = make_and_open(cgroup->path);
	if (cgroup->fd >= 0 && (!processes_per_command ||
				write_number(cgroup->fd, "pids.max", processes_per_command) == 0))
		return take_pointer(&cgroup);
	close_fd(&cgroup->fd);
	rmdir(cgroup->path);
	return NULL;
}

void cgroup_make_spare(void)
{
	spare = spare ?: make_new();
}

struct cgroup *cgroup_create(void)
{
	return take_pointer(&spare) ?: make_new();
}

int cgroup_directory(const struct cgroup *cgroup)
{
	return cgroup ? cgroup->fd : -1;
}

void cgroup_kill(const struct cgroup *cgroup)
{
	/* Before Linux 5.14 there is no such file, and the caller's own kill() has to do. */
	if (cgroup && file_write_text(cgroup->fd, "cgroup.kill", "1") < 0)
		return;
}

static int remove_directory(const char *path, const struct stat *status, int type, struct FTW *at)
{
	if (type == FTW_DP)
		rmdir(path);
	return 0;
}

static void destroy(struct cgroup *cgroup)
{
	/* The command may have made cgroups of its own. */
	if (rmdir(cgroup->path) < 0)
		nftw(cgroup->path, remove_directory, WALK_FDS, FTW_DEPTH | FTW_PHYS);
	watch_stop(&cgroup->emptied);
	close_fd(&cgroup->fd);
	free(cgroup);
}

/* Reading it also clears the event. */
static bool is_populated(int events_fd)
{
	char text[64] = "";

	return pread(events_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1");
}

static void destroy_if_empty(struct watch *watch, uint32_t events)
{
	struct cgroup *cgroup = container_of(watch, struct cgroup, emptied);

	if (!is_populated(watch->fd))
		destroy(cgroup);
}

void cgroup_release(struct cgroup *cgroup, struct loop *loop)
{
	if (!cgroup)
		return;

	AUTO_CLOSE int directory_fd = cgroup->fd;

	cgroup->fd = openat(directory_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
	if (!is_populated(cgroup->fd) ||
	    watch_start(&cgroup->emptied, loop, cgroup->fd, EPOLLPRI, destroy_if_empty) < 0)
		destroy(cgroup);
}

uint64_t cgroup_count_oom_kills(const struct cgroup *cgroup)
{
	if (cgroup && processes_per_command)
		return read_number(cgroup->fd, "memory.events", "oom_kill ");
	return read_number(AT_FDCWD, "/proc/vmstat", "oom_kill ");
}

uint64_t cgroup_count_refused_forks(const struct cgroup *cgroup)
{
	if (!cgroup)
		return 0;
	return read_number(cgroup->fd, "pids.events", "max ") +
	       read_number(commands_fd, "pids.events.local", "max ");
}
