/*
 * What a jailed program may do besides all that the monitor does: start, look at itself, and use
 * the files in its jail. The monitor gives these up with its first filter.
 */
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "jailer/seccomp/rule.h"

RULES(start) = {
	ALLOW(execve, JAIL),
	ALLOW(set_tid_address, JAIL),
	ALLOW(mmap, JAIL),
	ALLOW(mprotect, JAIL),
	ALLOW(clone, JAIL, ARG_IS(0, CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | SIGCHLD)),
	ALLOW(wait4, JAIL),
	ALLOW(kill, JAIL),
	ALLOW(tkill, JAIL),
	ALLOW(tgkill, JAIL),
	ALLOW(futex, JAIL),
	ALLOW(prlimit64, JAIL),
};

RULES(look_at_itself) = {
	ALLOW(capget, JAIL),
	ALLOW(getuid, JAIL),
	ALLOW(geteuid, JAIL),
	ALLOW(getresuid, JAIL),
	ALLOW(getgid, JAIL),
	ALLOW(getegid, JAIL),
	ALLOW(getresgid, JAIL),
	ALLOW(getgroups, JAIL),
	ALLOW(getppid, JAIL),
	ALLOW(getpgid, JAIL),
	ALLOW(getsid, JAIL),
	ALLOW(getcwd, JAIL),
	ALLOW(getrlimit, JAIL),
	ALLOW(sched_getaffinity, JAIL),
	ALLOW(uname, JAIL),
	ALLOW(sysinfo, JAIL),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_CAPBSET_READ)),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_CAP_AMBIENT), ARG_IS(1, PR_CAP_AMBIENT_IS_SET)),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_GET_NAME)),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_GET_NO_NEW_PRIVS)),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_GET_SECCOMP)),
	ALLOW(prctl, JAIL, ARG_IS(0, PR_GET_SECUREBITS)),
};

RULES(waiting) = {
	/* For a time */
	ALLOW(clock_nanosleep, JAIL),
	ALLOW(gettimeofday, JAIL),
	ALLOW(nanosleep, JAIL),
	ALLOW(restart_syscall, JAIL),
	ALLOW(sched_yield, JAIL),
	/* For a signal */
	ALLOW(rt_sigsuspend, JAIL),
	ALLOW(sigaltstack, JAIL),
};

RULES(files) = {
	/* By path */
	ALLOW(chdir, JAIL),
	ALLOW(faccessat, JAIL),
	ALLOW(faccessat2, JAIL),
	ALLOW(linkat, JAIL),
	ALLOW(mkdirat, JAIL),
	ALLOW(readlinkat, JAIL),
	ALLOW(renameat, JAIL),
	ALLOW(statfs, JAIL),
	ALLOW(umask, JAIL),
	ALLOW(unlinkat, JAIL),
	/* By descriptor */
	ALLOW(dup, JAIL),
	ALLOW(dup3, JAIL),
	ALLOW(epoll_pwait, JAIL),
	ALLOW(fcntl, JAIL),
	ALLOW(fstat, JAIL),
	ALLOW(getdents64, JAIL),
	ALLOW(pipe2, JAIL),
	IOCTL(TCGETS, JAIL),
	IOCTL(TIOCGPGRP, JAIL),
};
