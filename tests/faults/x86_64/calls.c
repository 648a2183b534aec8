/* The system calls at which a fault can strike. */
#include <fcntl.h>
#include <libgen.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/faults/x86_64/inject.h"

#define OF_DISK (FULL_DISK | IO_ERROR)
#define WRITES (OF_DISK | KILL)
#define CHANGES (IO_ERROR | KILL)

/* How a call names its file. */
enum naming {
	NO_FILE,
	BY_DESCRIPTOR,
	BY_PATH,
	BY_PATH_AT,
	BY_SECOND_PATH_AT,
	BY_ADDRESS,
};

#define CALL(name, ...)                        \
	{                                      \
#name, SYS_##name, __VA_ARGS__ \
	}

/* A kill before a call that changes nothing leaves the same as one before the next that does. */
static const struct call {
	const char *name;
	unsigned int number;
	unsigned int faults;
	enum naming naming;
} calls[] = {
	CALL(openat, WRITES | NO_DESCRIPTOR, BY_PATH_AT),
	CALL(open, WRITES | NO_DESCRIPTOR, BY_PATH),

	CALL(write, WRITES, BY_DESCRIPTOR),
	CALL(writev, WRITES, BY_DESCRIPTOR),
	CALL(pwrite64, WRITES, BY_DESCRIPTOR),
	CALL(pwritev, WRITES, BY_DESCRIPTOR),
	CALL(pwritev2, WRITES, BY_DESCRIPTOR),
	CALL(sendfile, WRITES, BY_DESCRIPTOR),
	CALL(fallocate, WRITES, BY_DESCRIPTOR),
	CALL(mkdir, WRITES, BY_PATH),
	CALL(mkdirat, WRITES, BY_PATH_AT),
	CALL(mknodat, WRITES, BY_PATH_AT),
	CALL(linkat, WRITES, BY_SECOND_PATH_AT),
	CALL(bind, WRITES, BY_ADDRESS),

	CALL(read, IO_ERROR, BY_DESCRIPTOR),
	CALL(pread64, IO_ERROR, BY_DESCRIPTOR),
	CALL(preadv, IO_ERROR, BY_DESCRIPTOR),
	CALL(preadv2, IO_ERROR, BY_DESCRIPTOR),
	CALL(getdents64, IO_ERROR, BY_DESCRIPTOR),
	CALL(fsync, CHANGES, BY_DESCRIPTOR),
	CALL(fdatasync, CHANGES, BY_DESCRIPTOR),
	CALL(ftruncate, CHANGES, BY_DESCRIPTOR),
	CALL(fchmod, CHANGES, BY_DESCRIPTOR),
	CALL(access, IO_ERROR, BY_PATH),
	CALL(rename, CHANGES, BY_PATH),
	CALL(rmdir, CHANGES, BY_PATH),
	CALL(truncate, CHANGES, BY_PATH),
	CALL(unlink, CHANGES, BY_PATH),
	CALL(faccessat2, IO_ERROR, BY_PATH_AT),
	CALL(fchmodat, CHANGES, BY_PATH_AT),
	CALL(fchownat, CHANGES, BY_PATH_AT),
	CALL(newfstatat, IO_ERROR, BY_PATH_AT),
	CALL(renameat, CHANGES, BY_PATH_AT),
	CALL(renameat2, CHANGES, BY_PATH_AT),
	CALL(unlinkat, CHANGES, BY_PATH_AT),

	CALL(accept4, NO_DESCRIPTOR),
	CALL(epoll_create1, NO_DESCRIPTOR),
	CALL(eventfd2, NO_DESCRIPTOR),
	CALL(memfd_create, NO_DESCRIPTOR),
	CALL(open_tree, NO_DESCRIPTOR),
	CALL(openat2, NO_DESCRIPTOR),
	CALL(pidfd_open, NO_DESCRIPTOR),
	CALL(pipe2, NO_DESCRIPTOR),
	CALL(signalfd4, NO_DESCRIPTOR),
	CALL(socket, NO_DESCRIPTOR),
	CALL(socketpair, NO_DESCRIPTOR),
	CALL(timerfd_create, NO_DESCRIPTOR),

	CALL(clone, NO_MEMORY | KILL),
	CALL(clone3, NO_MEMORY | KILL),
	CALL(execve, NO_MEMORY | KILL),
	CALL(mmap, NO_MEMORY),
	CALL(mount, NO_MEMORY | KILL),
	CALL(unshare, NO_MEMORY | KILL),

	CALL(connect, KILL),
	CALL(exit_group, KILL),
	CALL(flock, KILL),
	CALL(kill, KILL),
	CALL(pidfd_send_signal, KILL),
	CALL(pivot_root, KILL),
	CALL(sendmsg, KILL),
	CALL(sendto, KILL),
	CALL(set_tid_address, 0),
	CALL(wait4, KILL),
};

int calls_watch(void)
{
	struct sock_filter filter[ARRAY_SIZE(calls) + 3], *next = filter;

	*next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
					       offsetof(struct seccomp_data, nr));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number,
						       ARRAY_SIZE(calls) - i, 0);
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(filter), filter });
}

/* A path that leads this process to the same file. False for an empty name, which is no look-up. */
static bool follow(pid_t tid, int directory_fd, uint64_t address, char path[PATH_MAX])
{
	char name[PATH_MAX] = "";

	process_vm_readv(tid, &(struct iovec){ name, sizeof(name) - 1 }, 1,
			 &(struct iovec){ (void *)address, sizeof(name) - 1 }, 1, 0);
	text_format(path, PATH_MAX, "/proc/%d/", tid);
	if (text_after(name, "/proc/self/"))
		return text_append(path, PATH_MAX, "%s", text_after(name, "/proc/self/"));
	if (*name == '/' || directory_fd == AT_FDCWD)
		return text_append(path, PATH_MAX, *name == '/' ? "root%s" : "cwd/%s", name);
	return *name && text_append(path, PATH_MAX, "fd/%d/%s", directory_fd, name);
}

static bool find_file(pid_t tid, enum naming naming, const struct user_regs_struct *registers,
		      char path[PATH_MAX])
{
	switch (naming) {
	case BY_DESCRIPTOR:
		return text_format(path, PATH_MAX, "/proc/%d/fd/%d", tid, (int)registers->rdi);
	case BY_PATH:
		return follow(tid, AT_FDCWD, registers->rdi, path);
	case BY_PATH_AT:
		if (registers->orig_rax == SYS_fchownat && registers->r8 & AT_EMPTY_PATH)
			return find_file(tid, BY_DESCRIPTOR, registers, path);
		return follow(tid, (int)registers->rdi, registers->rsi, path);
	case BY_SECOND_PATH_AT:
		return follow(tid, (int)registers->rdx, registers->r10, path);
	case BY_ADDRESS:
		return follow(tid, -1, registers->rsi + offsetof(struct sockaddr_un, sun_path),
			      path);
	default:
		return false;
	}
}

static bool may_create(const struct user_regs_struct *registers)
{
	if (registers->orig_rax == SYS_open)
		return registers->rsi & O_CREAT;
	return registers->orig_rax != SYS_openat || registers->rdx & O_CREAT;
}

/* A name takes space only if it is new. */
static unsigned int faults_of_file(const char *path, enum naming naming, bool creates, dev_t disk)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;

	if ((!exists && stat(dirname(strdupa(path)), &status) < 0) || status.st_dev != disk)
		return 0;
	if (naming == BY_DESCRIPTOR)
		return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ? OF_DISK : 0;
	return !exists && creates ? OF_DISK : IO_ERROR;
}

struct moment calls_describe(pid_t tid, const struct user_regs_struct *registers, dev_t disk)
{
	const struct call *call = calls;
	char path[PATH_MAX], target[PATH_MAX] = "";

	while (call->number != registers->orig_rax)
		call++;

	struct moment moment = { call->name, call->faults & ~OF_DISK };
	bool creates = may_create(registers);

	if (!find_file(tid, call->naming, registers, path))
		return moment;
	moment.faults |= call->faults & faults_of_file(path, call->naming, creates, disk);
	if (!creates)
		moment.faults &= ~KILL;
	text_copy(moment.file, sizeof(moment.file),
		  basename(readlink(path, target, sizeof(target) - 1) > 0 ? target : path));
	return moment;
}
