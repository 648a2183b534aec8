#include "base/cgroup_fork.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

static pid_t plain_fork(bool is_sibling)
{
	return is_sibling ? (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0) : fork();
}

static pid_t fork_into(int cgroup_fd, bool is_sibling)
{
	if (cgroup_fd < 0)
		return plain_fork(is_sibling);

	/* A sibling ends with the same signal as this process, and may not be given one. */
	struct clone_args arguments = { .flags =
						CLONE_INTO_CGROUP | (is_sibling ? CLONE_PARENT : 0),
					.exit_signal = is_sibling ? 0 : SIGCHLD,
					.cgroup = (uint64_t)cgroup_fd };
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid >= 0)
		return pid;
	/* Moving in waits for an RCU grace period, but no limit stops it. */
	pid = plain_fork(is_sibling);
	if (pid == 0 && file_write_text(cgroup_fd, "cgroup.procs", "0") < 0)
		kill(getpid(), SIGKILL);
	return pid;
}

pid_t cgroup_fork(int cgroup_fd)
{
	return fork_into(cgroup_fd, false);
}

pid_t cgroup_fork_sibling(int cgroup_fd)
{
	return fork_into(cgroup_fd, true);
}
