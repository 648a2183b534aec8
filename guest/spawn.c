#include "guest/spawn.h"

#include <argz.h>
#include <fcntl.h>
#include <signal.h>

#include "base/cgroup_fork.h"
#include "base/fd.h"
#include "base/path.h"
#include "guest/user.h"

/* The strings of a buffer as a list that ends with NULL. Returns NULL if there is no memory. */
static char **list_strings(const struct buf *strings)
{
	const char *text = (const char *)strings->data;
	char **list = calloc(argz_count(text, strings->length) + 1, sizeof(*list));

	if (list)
		argz_extract(text, strings->length, list);
	return list;
}

static void close_all(int fds[SPAWN_STREAMS])
{
	for (int stream = 0; stream < SPAWN_STREAMS; stream++)
		close_fd(&fds[stream]);
}

static int open_terminal(const struct winsize *window, int *ours, int *theirs)
{
	*ours = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (*ours < 0 || unlockpt(*ours) < 0 || ioctl(*ours, TIOCSWINSZ, window) < 0)
		return -1;
	*theirs = ioctl(*ours, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	return *theirs < 0 ? -1 : 0;
}

static int open_pipe(int stream, int *ours, int *theirs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[stream == SPAWN_STDIN];
	*theirs = ends[stream != SPAWN_STDIN];
	return fd_set_nonblocking(*ours);
}

static int open_streams(const struct spawn_request *request, int ours[SPAWN_STREAMS],
			int theirs[SPAWN_STREAMS], struct error *err)
{
	if (request->terminal_streams &&
	    open_terminal(&request->window, &ours[SPAWN_TERMINAL], &theirs[SPAWN_TERMINAL]) < 0)
		return error_errno(err, "cannot open a terminal");
	for (int stream = SPAWN_STDIN; stream <= SPAWN_STDERR; stream++)
		if (!(request->terminal_streams & BIT(stream)) &&
		    open_pipe(stream, &ours[stream], &theirs[stream]) < 0)
			return error_errno(err, "cannot create a pipe");
	if (ours[SPAWN_STDIN] < 0)
		ours[SPAWN_STDIN] = fcntl(ours[SPAWN_TERMINAL], F_DUPFD_CLOEXEC, 0);
	return ours[SPAWN_STDIN] < 0 ? error_errno(err, "cannot open a terminal") : 0;
}

static int attach_streams(const int fds[SPAWN_STREAMS], struct error *err)
{
	int terminal = fds[SPAWN_TERMINAL];

	if (setsid() < 0 || (terminal >= 0 && ioctl(terminal, TIOCSCTTY, 0) < 0))
		return error_errno(err, "cannot start a session");
	for (int stream = SPAWN_STDIN; stream <= SPAWN_STDERR; stream++)
		if (dup2(fds[stream] < 0 ? terminal : fds[stream], stream) < 0)
			return error_errno(err, "cannot attach the standard streams");
	return 0;
}

/* The streams become the user's too, or /dev/stdout and the terminal could not be opened again. */
static int change_user(const char *name, struct error *err)
{
	struct user user;

	if (user_find(name, &user, err) < 0)
		return -1;
	for (int stream = SPAWN_STDIN; stream <= SPAWN_STDERR; stream++)
		if (fchown(stream, user.uid, (gid_t)-1) < 0)
			return error_errno(err, "cannot give the standard streams to %s", name);
	if (setenv("HOME", user.home, true) < 0)
		return error_errno(err, "cannot set a variable");
	return user_become(&user, err);
}

static int enter_directory(const char *directory, bool make, struct error *err)
{
	if (chdir(directory) == 0)
		return 0;
	if (make && errno == ENOENT && path_make_directories(directory, 0755) < 0)
		return error_errno(err, "cannot create the directory %s", directory);
	if (chdir(directory) < 0)
		return error_errno(err, "cannot enter the directory %s", directory);
	return 0;
}

static int enter_surroundings(const struct spawn_request *request, struct error *err)
{
	const char *directory = (const char *)request->directory.data;
	const char *user = (const char *)request->user.data;
	AUTO_FREE char **variables = list_strings(&request->variables);
	sigset_t none;

	if (!variables)
		return error_errno(err, "cannot list the variables");
	if ((directory && enter_directory(directory, request->make_directory, err) < 0) ||
	    (user && change_user(user, err) < 0))
		return -1;
	for (char **variable = variables; *variable; variable++)
		if (putenv(*variable))
			return error_errno(err, "cannot set a variable");
	sigemptyset(&none);
	return sigprocmask(SIG_SETMASK, &none, NULL);
}

static enum agent_failure execute(const struct spawn_request *request, struct error *err)
{
	const char *program = (const char *)request->arguments.data;
	AUTO_FREE char **argv = list_strings(&request->arguments);

	if (argv)
		execvp(program, argv);
	error_format(err, ERROR_WITH_ERRNO, "cannot run %s", program);
	return errno == ENOENT ? AGENT_FAILURE_NOT_FOUND : AGENT_FAILURE_CANNOT_RUN;
}

/* The child's main(). */
static _Noreturn void become_command(const struct spawn_request *request,
				     const int fds[SPAWN_STREAMS], int failure_fd)
{
	struct spawn_failure failure = { .kind = AGENT_FAILURE_OTHER };

	if (attach_streams(fds, &failure.err) == 0 &&
	    enter_surroundings(request, &failure.err) == 0)
		failure.kind = execute(request, &failure.err);
	_exit(fd_write_all(failure_fd, &failure, sizeof(failure)) < 0 ? AGENT_FAILURE_OTHER :
									(int)failure.kind);
}

static int fork_child(const struct spawn_request *request, const struct cgroup *cgroup,
		      const int theirs[SPAWN_STREAMS], struct spawned *child, struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_errno(err, "cannot create a pipe");

	AUTO_CLOSE int reader = ends[0];
	AUTO_CLOSE int writer = ends[1];
	pid_t pid = cgroup_fork(cgroup_directory(cgroup));

	if (pid < 0)
		return error_errno(err, "cannot create a process");
	if (pid == 0)
		become_command(request, theirs, writer);
	child->pid = pid;
	child->failure_fd = take_fd(&reader);
	return 0;
}

int spawn_start(const struct spawn_request *request, const struct cgroup *cgroup,
		struct spawned *child, struct error *err)
{
	int theirs[SPAWN_STREAMS] = { -1, -1, -1, -1 };

	*child = (struct spawned){ .fds = { -1, -1, -1, -1 }, .failure_fd = -1 };
	if (!request->arguments.length)
		return error_set(err, "the command has no arguments");
	if (open_streams(request, child->fds, theirs, err) < 0 ||
	    fork_child(request, cgroup, theirs, child, err) < 0)
		close_all(child->fds);
	close_all(theirs);
	return child->pid ? 0 : -1;
}

bool spawn_failed(struct spawned *child, struct spawn_failure *failure)
{
	AUTO_CLOSE int fd = take_fd(&child->failure_fd);

	return read(fd, failure, sizeof(*failure)) == sizeof(*failure);
}

void spawn_request_free(struct spawn_request *request)
{
	buf_free(&request->arguments);
	buf_free(&request->variables);
	buf_free(&request->directory);
	buf_free(&request->user);
}
