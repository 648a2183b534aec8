#include "sandbox/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/cgroup_fork.h"
#include "base/cleanup.h"
#include "base/fd.h"

static bool take_stream(int fd, int number)
{
	AUTO_CLOSE int null_fd = fd < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

	return MAX(fd, null_fd) >= 0 && dup2(MAX(fd, null_fd), number) >= 0;
}

int child_take_streams(struct child_streams streams)
{
	bool taken = take_stream(streams.input, STDIN_FILENO) &&
		     take_stream(streams.output, STDOUT_FILENO) &&
		     take_stream(streams.error, STDERR_FILENO);

	return taken ? 0 : -1;
}

static _Noreturn void become(char *const argv[], struct child_streams streams, int failure_fd)
{
	if (setsid() >= 0 && child_take_streams(streams) == 0)
		execve(argv[0], argv, (char *[]){ NULL });
	(void)!write(failure_fd, &(int){ errno }, sizeof(int));
	_exit(EXIT_FAILURE);
}

static int start(char *const argv[], struct child_streams streams,
		 pid_t (*fork_into)(int cgroup_fd), int cgroup_fd, pid_t *pid)
{
	int ends[2], code;

	*pid = -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;

	AUTO_CLOSE int failure_fd = ends[0];

	*pid = fork_into(cgroup_fd);
	if (*pid == 0)
		become(argv, streams, ends[1]);
	close_fd(&ends[1]);
	if (*pid < 0)
		return -1;
	if (fd_read_all(failure_fd, &code, sizeof(code)) != sizeof(code))
		return 0;
	errno = code;
	return -1;
}

int child_run(char *const argv[], int output_fd)
{
	pid_t pid;
	int status, result = start(argv, (struct child_streams){ -1, output_fd, output_fd },
				   cgroup_fork, -1, &pid);

	return pid < 0 || waitpid(pid, &status, 0) < 0 || result < 0 ? -1 : status;
}

int child_start_sibling(char *const argv[], struct child_streams streams, int cgroup_fd, pid_t *pid)
{
	return start(argv, streams, cgroup_fork_sibling, cgroup_fd, pid);
}
