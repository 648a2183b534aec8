/* What the monitor's threads may do, on every architecture. */
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_tun.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jailer/seccomp/rule.h"

#define THREAD_FLAGS                                                                        \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define FUTEX(command) ALLOW(futex, MONITOR, ARG_MASKED(1, FUTEX_CMD_MASK, command))
#define DIE_BY(signal) ALLOW(tgkill, CONTROL | SIGNALS, ARG_IS(2, signal))
#define TERMINAL(request) ALLOW(ioctl, MONITOR, ARG_IS(0, STDIN_FILENO), ARG_IS(1, request))

RULES(memory) = {
	ALLOW(brk, MONITOR),
	ALLOW(mmap, SETUP, ARG_LACKS(2, PROT_EXEC)),
	MMAP(MAP_PRIVATE, MONITOR),
	/* From version 2.41, glibc's getrandom() keeps its state in such a mapping. */
	MMAP(MAP_DROPPABLE, LOOPS),
	ALLOW(mprotect, SETUP, ARG_LACKS(2, PROT_EXEC)),
	/* realloc() then copies. */
	FAIL(mremap, MONITOR, ENOMEM),
	ALLOW(munmap, MONITOR),
	ALLOW(madvise, SETUP),
	ALLOW(madvise, MONITOR, ARG_IS(2, MADV_DONTNEED)),
};

RULES(threads) = {
	/* A filter cannot read clone3's flags. The C library falls back on clone. */
	FAIL(clone3, SETUP, ENOSYS),
	ALLOW(clone, SETUP, ARG_IS(0, THREAD_FLAGS)),
	ALLOW(rseq, SETUP),
	ALLOW(set_robust_list, SETUP),
	ALLOW(prctl, SETUP, ARG_IS(0, PR_SET_NAME)),
	ALLOW(prctl, SETUP, ARG_IS(0, PR_SET_NO_NEW_PRIVS)),
	ALLOW(seccomp, SETUP, ARG_IS(0, SECCOMP_SET_MODE_FILTER), ARG_IS(1, 0)),
	FUTEX(FUTEX_WAIT),
	FUTEX(FUTEX_WAIT_BITSET),
	FUTEX(FUTEX_WAKE),
	ALLOW(exit, MONITOR),
	ALLOW(exit_group, MONITOR),
};

/* No wait has a timeout that a signal could cut into, so nothing needs restart_syscall. */
RULES(signals) = {
	ALLOW(rt_sigaction, CONTROL | SIGNALS),
	ALLOW(rt_sigprocmask, MONITOR),
	ALLOW(rt_sigreturn, MONITOR),
	ALLOW(getpid, MONITOR),
	ALLOW(gettid, CONTROL | SIGNALS),
	ALLOW(tgkill, CONTROL, ARG_IS(2, SIGUSR2)), /* to kick a vCPU */
	DIE_BY(SIGABRT),
	DIE_BY(SIGINT),
	DIE_BY(SIGQUIT),
	DIE_BY(SIGTERM),
};

RULES(clocks) = {
	ALLOW(clock_gettime, MONITOR),
};

RULES(descriptors) = {
	/* Streams */
	ALLOW(read, LOOPS),
	ALLOW(write, MONITOR),
	ALLOW(readv, IO),
	ALLOW(writev, IO),
	ALLOW(close, LOOPS),
	FCNTL(F_DUPFD_CLOEXEC, CONTROL),
	FCNTL(F_GETFL, CONTROL),
	FCNTL(F_SETFL, CONTROL, ARG_LACKS(2, O_ASYNC)),
	/* Events */
	ALLOW(eventfd2, SETUP),
	ALLOW(epoll_create1, SETUP),
	ALLOW(epoll_ctl, LOOPS),
	ALLOW(ppoll, CONTROL | DISK),
	ALLOW(getrandom, LOOPS),
};

/* A fatal signal's handler restores the standard streams, on whichever thread it runs. */
RULES(console) = {
	FCNTL(F_SETFL, MONITOR, ARG_IS(0, STDIN_FILENO)),
	FCNTL(F_SETFL, MONITOR, ARG_IS(0, STDOUT_FILENO)),
	TERMINAL(TCGETS),
	TERMINAL(TCSETS),
	/* What glibc uses for those from version 2.42. */
	TERMINAL(TCGETS2),
	TERMINAL(TCSETS2),
};

/* It also writes a last line of metrics, if their FIFO has room. */
RULES(metrics) = {
	FCNTL(F_GETPIPE_SZ, MONITOR),
	IOCTL(FIONREAD, MONITOR),
};

RULES(files) = {
	ALLOW(openat, CONTROL, ARG_LACKS(3, SET_ID_MODES)),
#if __GLIBC_PREREQ(2, 39)
	ALLOW(fstat, CONTROL),
#endif
	ALLOW(newfstatat, CONTROL),
	ALLOW(lseek, CONTROL),
	ALLOW(pread64, CONTROL | DISK),
	ALLOW(pwrite64, DISK),
	ALLOW(preadv, DISK),
	ALLOW(pwritev, CONTROL | DISK),
	ALLOW(fallocate, DISK),
	ALLOW(fsync, CONTROL | DISK),
	ALLOW(fdatasync, CONTROL | DISK),
	ALLOW(io_uring_setup, SETUP),
	ALLOW(io_uring_register, SETUP),
	ALLOW(io_uring_enter, DISK),
};

RULES(snapshots) = {
	ALLOW(flock, CONTROL),
	FCNTL(F_SETLEASE, CONTROL),
	FCNTL(F_SETSIG, CONTROL, ARG_IS(2, SIGURG)),
	ALLOW(io_uring_register, CONTROL, ARG_IS(1, IORING_REGISTER_FILES_UPDATE)),
	ALLOW(fchmod, CONTROL, ARG_LACKS(1, SET_ID_MODES)),
	ALLOW(ftruncate, CONTROL),
	ALLOW(readlinkat, CONTROL),
	ALLOW(renameat, CONTROL),
	ALLOW(statx, CONTROL),
	ALLOW(mincore, CONTROL),
	ALLOW(sysinfo, CONTROL),
	ALLOW(prlimit64, CONTROL, ARG_IS(0, 0), ARG_IS(2, 0)),
	IOCTL(KVM_GET_DIRTY_LOG, CONTROL),
};

/* The writer is a process, so it shares no RAM. It runs under the control thread's filter. */
RULES(live_snapshots) = {
	ALLOW(clone, CONTROL, ARG_IS(0, CLONE_FILES | CLONE_PIDFD)),
	MMAP(MAP_SHARED, CONTROL),
	/* Any other signal would undo the jailer's --die-with-parent. */
	ALLOW(prctl, CONTROL, ARG_IS(0, PR_SET_PDEATHSIG), ARG_IS(1, SIGKILL)),
	ALLOW(getppid, CONTROL),
	ALLOW(wait4, CONTROL),
};

RULES(page_server) = {
	ALLOW(userfaultfd, SETUP),
	IOCTL(USERFAULTFD_IOC_NEW, SETUP),
	IOCTL(UFFDIO_API, SETUP),
	IOCTL(UFFDIO_REGISTER, SETUP),
	ALLOW(getsockopt, SETUP, ARG_IS(1, SOL_SOCKET)),
	ALLOW(pidfd_open, SETUP),
};

RULES(sockets) = {
	SOCKET(AF_UNIX, SOCK_STREAM, 0, IO),
	ALLOW(bind, SETUP),
	ALLOW(listen, SETUP),
	ALLOW(connect, IO),
	ALLOW(accept4, CONTROL | IO),
	ALLOW(shutdown, CONTROL | IO),
	ALLOW(recvfrom, IO),
	ALLOW(recvmsg, IO),
	ALLOW(sendto, CONTROL | IO),
	ALLOW(sendmsg, IO),
};

RULES(tap) = {
	IOCTL(TUNSETIFF, SETUP),
	IOCTL(TUNSETVNETHDRSZ, SETUP),
	IOCTL(TUNSETOFFLOAD, IO),
};

RULES(kvm) = {
	IOCTL(KVM_GET_API_VERSION, SETUP),
	IOCTL(KVM_CHECK_EXTENSION, SETUP),
	IOCTL(KVM_GET_VCPU_MMAP_SIZE, SETUP),
	IOCTL(KVM_CREATE_VM, SETUP),
	IOCTL(KVM_CREATE_VCPU, SETUP),
	IOCTL(KVM_SET_USER_MEMORY_REGION, SETUP),
	IOCTL(KVM_GET_MP_STATE, CONTROL),
	IOCTL(KVM_SET_MP_STATE, SETUP),
	IOCTL(KVM_IOEVENTFD, SETUP),
	IOCTL(KVM_IRQFD, SETUP),
	IOCTL(KVM_RUN, VCPU),
};
