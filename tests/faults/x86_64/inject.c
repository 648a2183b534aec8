/*
 * inject DIRECTORY COMMAND...: becomes the command, with a tracer that stays for as long as that or
 * any of its descendants does. All tracers follow the one plan in DIRECTORY, which may change at
 * any time, and hold a shared lock on it. docs/faults.md says what this is for.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "tests/faults/x86_64/inject.h"

#define NAME_SIZE 32
#define PF_FORKNOEXEC 0x40
#define OPTIONS                                                                                   \
	(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_EXITKILL)

/* harness/faults.py has the same layout. */
static struct plan {
	_Atomic uint32_t fault;	     /* or 0, to leave everything alone */
	_Atomic int32_t countdown;   /* of those calls; with none named, each moment is listed */
	_Atomic pid_t struck;	     /* the thread; for a kill, it is held until `fault` changes */
	uint32_t watches_allocators; /* which slows everything down */
	char thread[NAME_SIZE], call[NAME_SIZE];
} * plan;

static int list_fd;
static dev_t disk;

/* Its own name, with a + in a process that has not executed a program since it was forked. */
static void name_thread(pid_t tid, char name[NAME_SIZE])
{
	char path[32], text[KIB] = "";
	const char *fields[40] = { 0 };

	text_format(path, sizeof(path), "/proc/%d/stat", tid);

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *rest = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;

	*name = '\0';
	if (!rest)
		return;
	*rest++ = '\0';
	/* As proc(5) numbers them. A thread has no exit signal. */
	for (size_t i = 3; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtok_r(NULL, " ", &rest);
	text_format(name, NAME_SIZE, "%s%s", strchr(text, '(') + 1,
		    strtoul(fields[9], NULL, 10) & PF_FORKNOEXEC && *fields[38] != '-' ? "+" : "");
}

/* The stack's depth tells calls from different places apart, well enough to sample each place. */
static bool is_due(pid_t tid, struct moment moment, const struct user_regs_struct *registers)
{
	char thread[NAME_SIZE];

	if (!(moment.faults & plan->fault))
		return false;
	if (plan->struck)
		return plan->fault == FULL_DISK;
	if (*plan->call && !text_equal(moment.call, plan->call))
		return false;
	name_thread(tid, thread);
	if (!*plan->call)
		dprintf(list_fd, "%s\t%s\t%s\t%u\t%llx\n", thread, moment.call, moment.file,
			moment.faults, registers->rsp);
	else if (text_equal(thread, plan->thread) && --plan->countdown == 0)
		plan->struck = tid;
	return plan->struck == tid;
}

static void fail_call(struct user_regs_struct *registers, enum fault fault)
{
	static const int codes[] = { [FULL_DISK] = ENOSPC,
				     [IO_ERROR] = EIO,
				     [NO_DESCRIPTOR] = EMFILE,
				     [NO_MEMORY] = ENOMEM };

	registers->orig_rax = UINT64_MAX;
	registers->rax = (uint64_t)-codes[fault];
}

static void attend(pid_t tid, bool is_in_allocator)
{
	enum fault fault = plan->fault;
	struct user_regs_struct registers;

	/* A program has no thread pointer until the dynamic loader is done with it. */
	if ((!fault && !plan->watches_allocators) ||
	    ptrace(PTRACE_GETREGS, tid, 0, &registers) < 0 || !registers.fs_base)
		return;
	if (registers.orig_rax == SYS_set_tid_address && plan->watches_allocators)
		allocators_watch(tid, true);
	if (!is_due(tid,
		    is_in_allocator ? allocators_describe(tid) :
				      calls_describe(tid, &registers, disk),
		    &registers))
		return;
	if (fault == KILL) {
		while (plan->fault == KILL)
			poll(NULL, 0, 1);
		return;
	}
	if (is_in_allocator)
		allocators_spoil(tid, &registers);
	else
		fail_call(&registers, fault);
	ptrace(PTRACE_SETREGS, tid, 0, &registers);
}

static void trace(void)
{
	int status;

	for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
		int event = status >> 16, signal = WSTOPSIG(status);

		/* While it is traced, the first process of a namespace cannot crash. */
		if (!WIFSTOPPED(status) ||
		    (signal == SIGSEGV && ptrace(PTRACE_DETACH, tid, 0, 0) == 0))
			continue;
		if (event == PTRACE_EVENT_SECCOMP || (!event && signal == SIGTRAP))
			attend(tid, !event);
		if (event == PTRACE_EVENT_STOP && plan->watches_allocators)
			allocators_watch(tid, false);
		ptrace(event == PTRACE_EVENT_STOP && signal != SIGTRAP ? PTRACE_LISTEN :
									 PTRACE_CONT,
		       tid, 0, event || signal == SIGTRAP ? 0 : signal);
	}
}

/* A byte on `ready_fd` tells the command to go on. */
static _Noreturn void become_tracer(const char *directory, pid_t command, int ready_fd)
{
	struct stat status;
	int plan_fd = chdir(directory) < 0 ? -1 : open("plan", O_RDWR);

	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, plan_fd, 0);
	list_fd = open("moments", O_WRONLY | O_APPEND);
	if (plan == MAP_FAILED || list_fd < 0 || fstat(plan_fd, &status) < 0 ||
	    flock(plan_fd, LOCK_SH) < 0)
		err(EXIT_FAILURE, "cannot use the files in %s", directory);
	disk = status.st_dev;
	if (setsid() < 0 || ptrace(PTRACE_SEIZE, command, 0, OPTIONS) < 0 ||
	    write(ready_fd, "", 1) < 0)
		err(EXIT_FAILURE, "cannot trace the command");
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	trace();
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	pid_t command = getpid();
	int ready[2];

	if (argc < 3)
		errx(EXIT_FAILURE, "usage: inject DIRECTORY COMMAND...");
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (pipe2(ready, O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot make a pipe");
	/* The tracer is a grandchild, so that the command has no child that it does not know of. */
	if (fork() == 0) {
		if (fork() == 0)
			become_tracer(argv[1], command, ready[1]);
		_exit(EXIT_SUCCESS);
	}
	wait(NULL);
	close(ready[1]);
	if (read(ready[0], &(char){ 0 }, 1) != 1 || calls_watch() < 0)
		errx(EXIT_FAILURE, "the command cannot be traced");
	execvp(argv[2], argv + 2);
	err(EXIT_FAILURE, "cannot run %s", argv[2]);
}
