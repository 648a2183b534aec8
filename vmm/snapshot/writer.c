#include "vmm/snapshot/writer.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"

static _Noreturn void run(struct writer *writer, pid_t monitor)
{
	struct error err;
	sigset_t none;

	/* The monitor's handlers would give back the console, which it is still using. */
	for (int number = 1; number < SIGRTMIN; number++)
		if (number != SIGSYS)
			signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != monitor)
		_exit(EXIT_FAILURE);
	if (writer->write(writer, &err) == 0)
		_exit(EXIT_SUCCESS);
	*writer->failure = err;
	_exit(EXIT_FAILURE);
}

/* Waits for the fork to end, and releases all that was held for it. */
static int reap(struct writer *writer, int pid_fd, struct error *err)
{
	int status = -1;

	TEMP_FAILURE_RETRY(waitpid(writer->pid, &status, __WALL));
	if (writer->failure->message[0])
		*err = *writer->failure;
	else if (status != 0)
		error_set(err, "the snapshot's writer %s %d",
			  WIFSIGNALED(status) ? "was killed by signal" : "exited with code",
			  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	close_fd(&pid_fd);
	munmap(writer->failure, sizeof(*err));
	return status == 0 ? 0 : -1;
}

static void on_exit_of_fork(struct watch *watch, uint32_t events)
{
	struct writer *writer = container_of(watch, struct writer, exited);
	struct error err;

	watch_stop(watch);
	writer->done(writer, reap(writer, watch->fd, &err) < 0 ? &err : NULL);
}

int writer_start(struct writer *writer, struct loop *loop, struct error *err)
{
	pid_t monitor = getpid();
	int pid_fd;

	writer->failure =
		mmap(NULL, sizeof(*err), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (writer->failure == MAP_FAILED)
		return error_errno(err, "cannot share a page with the snapshot's writer");

	/*
	 * With copies of the descriptors, it would keep open each connection that the guest ends.
	 */
	writer->pid = (pid_t)syscall(SYS_clone, CLONE_FILES | CLONE_PIDFD, NULL, &pid_fd, 0, 0);
	if (writer->pid == 0)
		run(writer, monitor);
	if (writer->pid < 0) {
		munmap(writer->failure, sizeof(*err));
		return error_errno(err, "cannot fork the snapshot's writer");
	}
	if (watch_start(&writer->exited, loop, pid_fd, EPOLLIN, on_exit_of_fork) == 0)
		return 0;
	error_errno(err, "cannot watch the snapshot's writer");
	reap(writer, pid_fd, &(struct error){ 0 });
	return -1;
}
