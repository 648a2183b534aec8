#include "base/cgroup_fork.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

pid_t cgroup_fork(int cgroup_fd)
{
	if (cgroup_fd < 0)
		return fork();

	struct clone_args arguments = { .flags = CLONE_INTO_CGROUP,
					.exit_signal = SIGCHLD,
					.cgroup = (uint64_t)cgroup_fd };
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid >= 0)
		return pid;
	/* Moving in waits for an RCU grace period, but no limit stops it. */
	pid = fork();
	if (pid == 0 && file_write_text(cgroup_fd, "cgroup.procs", "0") < 0)
		kill(getpid(), SIGKILL);
	return pid;
}
