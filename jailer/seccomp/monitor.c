/* What the monitor's threads may do, on every architecture. */
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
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
#define SOCKET_TYPE (~(SOCK_CLOEXEC | SOCK_NONBLOCK))
#define TERMINAL(request) ALLOW(ioctl, MONITOR, ARG_IS(0, STDIN_FILENO), ARG_IS(1, request))

RULES(memory) = {
	ALLOW(brk, MONITOR),
	ALLOW(mmap, SETUP, ARG_LACKS(2, PROT_EXEC)),
	ALLOW(mmap, MONITOR, ARG_LACKS(2, PROT_EXEC), ARG_IS(3, MAP_PRIVATE | MAP_ANONYMOUS)),
	/* From version 2.41, glibc's getrandom() keeps its state in such a mapping. */
	ALLOW(mmap, CONTROL | IO, ARG_LACKS(2, PROT_EXEC),
	      ARG_IS(3, MAP_DROPPABLE | MAP_ANONYMOUS)),
	ALLOW(mprotect, SETUP, ARG_LACKS(2, PROT_EXEC)),
	ALLOW(mremap, MONITOR),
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
	ALLOW(prlimit64, SETUP),
	ALLOW(prctl, SETUP, ARG_IS(0, PR_SET_NAME)),
	ALLOW(prctl, SETUP, ARG_IS(0, PR_SET_NO_NEW_PRIVS)),
	ALLOW(seccomp, SETUP, ARG_IS(0, SECCOMP_SET_MODE_FILTER), ARG_IS(1, 0)),
	ALLOW(futex, MONITOR),
	ALLOW(exit, MONITOR),
	ALLOW(exit_group, MONITOR),
};

RULES(signals) = {
	ALLOW(rt_sigaction, CONTROL),
	ALLOW(rt_sigprocmask, MONITOR),
	ALLOW(rt_sigreturn, MONITOR),
	ALLOW(restart_syscall, MONITOR),
	/* To kick a vCPU, and to die by a signal. */
	ALLOW(getpid, MONITOR),
	ALLOW(gettid, MONITOR),
	ALLOW(tgkill, CONTROL),
};

RULES(clocks) = {
	ALLOW(clock_gettime, MONITOR),
};

RULES(descriptors) = {
	/* Streams */
	ALLOW(read, MONITOR),
	ALLOW(write, MONITOR),
	ALLOW(readv, IO),
	ALLOW(writev, IO),
	ALLOW(close, CONTROL | IO),
	ALLOW(fcntl, CONTROL),
	/* Events */
	ALLOW(eventfd2, SETUP),
	ALLOW(epoll_create1, SETUP),
	ALLOW(epoll_ctl, MONITOR),
	ALLOW(epoll_pwait, CONTROL | IO),
	ALLOW(ppoll, CONTROL | IO),
	ALLOW(getrandom, CONTROL | IO),
};

/* A fatal signal's handler restores the standard streams, on whichever thread it runs. */
RULES(console) = {
	ALLOW(fcntl, MONITOR, ARG_IS(0, STDIN_FILENO), ARG_IS(1, F_SETFL)),
	ALLOW(fcntl, MONITOR, ARG_IS(0, STDOUT_FILENO), ARG_IS(1, F_SETFL)),
	TERMINAL(TCGETS),
	TERMINAL(TCSETS),
	/* What glibc uses for those from version 2.42. */
	TERMINAL(TCGETS2),
	TERMINAL(TCSETS2),
};

/* It also writes a last line of metrics, if their FIFO has room. */
RULES(metrics) = {
	ALLOW(fcntl, MONITOR, ARG_IS(1, F_GETPIPE_SZ)),
	IOCTL(FIONREAD, MONITOR),
};

RULES(files) = {
	ALLOW(openat, CONTROL, ARG_LACKS(3, SET_ID_MODES)),
	ALLOW(unlinkat, CONTROL),
	ALLOW(fstat, CONTROL),
	ALLOW(newfstatat, CONTROL),
	ALLOW(lseek, CONTROL),
	ALLOW(pread64, CONTROL | IO),
	ALLOW(pwrite64, IO),
	ALLOW(preadv, IO),
	ALLOW(pwritev, CONTROL | IO),
	ALLOW(fallocate, IO),
	ALLOW(fsync, CONTROL | IO),
	ALLOW(fdatasync, CONTROL | IO),
	ALLOW(io_uring_setup, SETUP),
	ALLOW(io_uring_register, SETUP),
	ALLOW(io_uring_enter, IO),
};

RULES(snapshots) = {
	ALLOW(flock, CONTROL),
	ALLOW(io_uring_register, CONTROL, ARG_IS(1, IORING_REGISTER_FILES_UPDATE)),
	ALLOW(fchmod, CONTROL, ARG_LACKS(1, SET_ID_MODES)),
	ALLOW(ftruncate, CONTROL),
	ALLOW(pwrite64, CONTROL),
	ALLOW(readlinkat, CONTROL),
	ALLOW(renameat, CONTROL),
	ALLOW(statx, CONTROL),
	ALLOW(mincore, CONTROL),
	ALLOW(sysinfo, CONTROL),
	ALLOW(prlimit64, CONTROL, ARG_IS(0, 0), ARG_IS(2, 0)),
	IOCTL(KVM_GET_DIRTY_LOG, CONTROL),
};

/* The writer is a process, so it shares no memory. It runs under the control thread's filter. */
RULES(live_snapshots) = {
	ALLOW(clone, CONTROL, ARG_IS(0, CLONE_FILES | CLONE_PIDFD)),
	ALLOW(pipe2, CONTROL),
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
	ALLOW(socket, IO, ARG_IS(0, AF_UNIX), ARG_MASKED(1, SOCKET_TYPE, SOCK_STREAM)),
	ALLOW(bind, SETUP),
	ALLOW(listen, SETUP),
	ALLOW(connect, IO),
	ALLOW(accept4, CONTROL | IO),
	ALLOW(shutdown, CONTROL | IO),
	ALLOW(recvfrom, CONTROL | IO),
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
