#include "tools/lab/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/text.h"
#include "tools/lab/lab.h"

/* QEMU, and a virtiofsd for the root and for each share. */
static struct {
	pid_t pid;
	struct watch end;
} children[2 + LAB_SHARES_MAX];
static size_t child_count;

static int arrange_descriptors(const struct child *child)
{
	int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
	    dup2(child->output_fd, STDOUT_FILENO) < 0 ||
	    dup2(child->output_fd, STDERR_FILENO) < 0 ||
	    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return -1;
	for (size_t i = 0; i < child->kept_count; i++) {
		if (fcntl(child->kept_fds[i], F_SETFD, 0) < 0)
			return -1;
	}
	return 0;
}

static int execute(const struct child *child, pid_t parent, struct error *err)
{
	if (setsid() < 0 || arrange_descriptors(child) < 0)
		return error_errno(err, "cannot set up a process for %s", child->argv[0]);
	if (child->prepare && child->prepare(err) < 0)
		return -1;

	/* This comes last, since a change of credentials cancels it. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return error_errno(err, "cannot tie %s to its parent", child->argv[0]);
	execvp(child->argv[0], (char *const *)child->argv);
	return error_errno(err, "cannot run %s", child->argv[0]);
}

int child_start(const struct child *child, struct error *err)
{
	pid_t parent = getpid();
	int report[2];

	if (pipe2(report, O_CLOEXEC) < 0)
		return error_errno(err, "cannot make a pipe for %s", child->argv[0]);

	AUTO_CLOSE int reader = report[0];
	pid_t pid = fork();

	if (pid == 0) {
		execute(child, parent, err);
		_exit(fd_write_all(report[1], err, sizeof(*err)) < 0 ? 2 : 1);
	}
	close_fd(&report[1]);
	if (pid < 0)
		return error_errno(err, "cannot fork for %s", child->argv[0]);
	children[child_count++].pid = pid;
	return fd_read_all(reader, err, sizeof(*err)) > 0 ? -1 : 0;
}

int child_capture(const char *const *argv, struct buf *output, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("output", MFD_CLOEXEC);
	char path[32];

	if (fd < 0)
		return error_errno(err, "cannot make a file for the output of %s", argv[0]);
	if (child_start(&(struct child){ .argv = argv, .output_fd = fd }, err) < 0)
		return -1;
	waitpid(children[--child_count].pid, NULL, 0);
	text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (file_read(AT_FDCWD, path, MIB, output) < 0)
		return error_errno(err, "cannot read the output of %s", argv[0]);
	return 0;
}

static void child_ended(struct watch *watch, uint32_t events)
{
	loop_quit(watch->loop);
}

int children_watch(struct loop *loop, struct error *err)
{
	for (size_t i = 0; i < child_count; i++) {
		int fd = syscall(SYS_pidfd_open, children[i].pid, 0);

		if (fd < 0 || watch_start(&children[i].end, loop, fd, EPOLLIN, child_ended) < 0)
			return error_errno(err, "cannot watch the lab's processes");
	}
	return 0;
}

void children_end(void)
{
	for (size_t i = 0; i < child_count; i++)
		kill(children[i].pid, SIGKILL);
	while (child_count > 0)
		waitpid(children[--child_count].pid, NULL, 0);
}
