#include "sandbox/child.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup_fork.h"

#define EXIT_CANNOT_RUN 126

static _Noreturn void become(char *const argv[], int output_fd)
{
	int input_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (setsid() >= 0 && dup2(input_fd, STDIN_FILENO) >= 0 &&
	    dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(output_fd, STDERR_FILENO) >= 0)
		execve(argv[0], argv, (char *[]){ NULL });
	dprintf(output_fd, "cannot run %s: %m\n", argv[0]);
	_exit(EXIT_CANNOT_RUN);
}

int child_run(char *const argv[], int output_fd, int cgroup_fd)
{
	pid_t pid = cgroup_fork(cgroup_fd);
	int status;

	if (pid == 0)
		become(argv, output_fd);
	return pid < 0 || waitpid(pid, &status, 0) < 0 ? -1 : status;
}
