#include "jailer/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "jailer/files.h"

#define DEFAULT_OPEN_FILES 2048
#define CHILD_STACK_SIZE (128 * KIB)

/* `pid` is that of the process which takes the step, as the host sees it. */
typedef int launch_step(const struct launch *launch, pid_t pid, struct error *err);

struct child {
	launch_step *step;
	const struct launch *launch;
	struct error *err;
	pid_t pid;
	int result;
};

static int watch_parent(struct launch *launch, struct error *err)
{
	pid_t parent = launch->config->parent;

	launch->parent_fd = (int)syscall(SYS_pidfd_open, parent, 0);
	/* If it is still the parent now, the descriptor is not of a later process with its pid. */
	if (getppid() != parent)
		return error_set(err, "--die-with-parent: %d is not the jailer's parent", parent);
	if (launch->parent_fd < 0)
		return error_errno(err, "--die-with-parent: cannot watch process %d", parent);
	return 0;
}

int launch_prepare(struct launch *launch, const struct config *config, struct error *err)
{
	*launch = (struct launch){ config, clock_ns(CLOCK_MONOTONIC), .parent_fd = -1 };

	if (close_range(STDERR_FILENO + 1, UINT_MAX, 0) < 0)
		return error_errno(err, "cannot close the inherited descriptors");
	launch->null_fd = fd_reserve_standard() < 0 ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC);
	if (launch->null_fd < 0)
		return error_errno(err, "cannot open /dev/null");
	return config->parent ? watch_parent(launch, err) : 0;
}

static int set_limit(int resource, const char *name, uint64_t value, struct error *err)
{
	if (setrlimit(resource, &(struct rlimit){ value, value }) < 0)
		return error_errno(err, "cannot set the limit %s to %" PRIu64, name, value);
	return 0;
}

static int set_limits(const struct config_limits *limits, struct error *err)
{
	struct rlimit now;

	if (limits->file_size.given &&
	    set_limit(RLIMIT_FSIZE, "fsize", limits->file_size.value, err) < 0)
		return -1;
	if (limits->open_files.given)
		return set_limit(RLIMIT_NOFILE, "no-file", limits->open_files.value, err);
	if (set_limit(RLIMIT_NOFILE, "no-file", DEFAULT_OPEN_FILES, err) == 0)
		return 0;
	/* Nobody asked for the default, so a lower limit that cannot be raised will do. */
	getrlimit(RLIMIT_NOFILE, &now);
	return set_limit(RLIMIT_NOFILE, "no-file", now.rlim_max, err);
}

/* A change of user cancels this, so it comes after that. */
static int die_with_parent(int parent_fd, struct error *err)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return error_errno(err, "--die-with-parent: cannot ask for a signal");
	if (poll(&(struct pollfd){ parent_fd, POLLIN }, 1, 0) != 0)
		return error_set(err, "--die-with-parent: the parent has ended");
	return 0;
}

/* PID 1 loses a signal that comes before it has a handler, unless the signal is blocked. */
static void set_signal_mask(bool is_init)
{
	sigset_t mask;

	sigemptyset(&mask);
	if (is_init) {
		sigaddset(&mask, SIGTERM);
		sigaddset(&mask, SIGINT);
		sigaddset(&mask, SIGQUIT);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

struct time_text {
	char us[24];
};

static struct time_text time_text(uint64_t time_ns)
{
	struct time_text text;

	text_format(text.us, sizeof(text.us), "%" PRIu64, time_ns / NS_PER_US);
	return text;
}

static int execute(const struct launch *launch, struct error *err)
{
	const struct config *config = launch->config;
	struct time_text start = time_text(launch->start_time_ns);
	struct time_text start_cpu = time_text(clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	struct time_text parent_cpu = time_text(launch->cpu_time_ns);
	char path[NAME_MAX + 2];
	const char *const first[] = {
		path,	       "--id",
		config->id,    "--start-time-us",
		start.us,      "--start-time-cpu-us",
		start_cpu.us,  "--parent-cpu-time-us",
		parent_cpu.us,
	};
	char **argv = calloc(ARRAY_SIZE(first) + config->argument_count + 1, sizeof(*argv));

	if (!argv)
		return error_errno(err, "cannot store the monitor's arguments");
	text_format(path, sizeof(path), "/%s", config->name);
	memcpy(argv, first, sizeof(first));
	memcpy(argv + ARRAY_SIZE(first), config->arguments, config->argument_count * sizeof(*argv));

	execve(path, argv, (char *[]){ NULL });
	free(argv);
	if (errno == ENOENT)
		return error_set(
			err,
			"cannot execute %s: it is not static, and the jail lacks its interpreter",
			config->exec_file);
	return error_errno(err, "cannot execute %s", config->exec_file);
}

static int become_monitor(const struct launch *launch, pid_t pid, struct error *err)
{
	const struct config *config = launch->config;

	set_signal_mask(config->new_pid_ns);
	if (files_write_pid(config, pid, err) < 0 || set_limits(&config->limits, err) < 0)
		return -1;
	if (!config->rootless && confine_user(config->uid, config->gid, err) < 0)
		return -1;
	if (confine_capabilities(err) < 0)
		return -1;
	if (config->parent && die_with_parent(launch->parent_fd, err) < 0)
		return -1;
	if (confine_thread(CONFINE_JAIL, err) < 0)
		return -1;
	return execute(launch, err);
}

static int run_child(void *arg)
{
	struct child *child = arg;

	child->result = child->step(child->launch, child->pid, child->err);
	return child->result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Takes a step in a new process, and waits until that executes a program or ends. Until then it
 * borrows our memory, as with vfork(). That is how it learns its pid on the host from within a new
 * namespace, and how its error gets back to us when it has no standard error.
 */
static int in_child(launch_step *step, int clone_flags, const struct launch *launch,
		    struct error *err)
{
	struct child child = { step, launch, err };
	AUTO_FREE char *stack = malloc(CHILD_STACK_SIZE);
	int flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD | clone_flags;

	if (!stack || clone(run_child, stack + CHILD_STACK_SIZE, flags, &child, &child.pid) < 0)
		return error_errno(err, "cannot make the monitor's process");
	return child.result;
}

static int pid_namespace_flag(const struct config *config)
{
	return config->new_pid_ns ? CLONE_NEWPID : 0;
}

/* The monitor is a second child: not leading the session, it can never gain a terminal. */
static int start_daemon(const struct launch *launch, pid_t pid, struct error *err)
{
	if (setsid() < 0)
		return error_errno(err, "cannot start a session");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(launch->null_fd, fd) < 0)
			return error_errno(err, "cannot redirect descriptor %d", fd);
	return in_child(become_monitor, pid_namespace_flag(launch->config), launch, err);
}

static int become_monitor_in_new_session(const struct launch *launch, pid_t pid, struct error *err)
{
	if (setsid() < 0)
		return error_errno(err, "cannot start a session");
	return become_monitor(launch, pid, err);
}

int launch_monitor(struct launch *launch, struct error *err)
{
	const struct config *config = launch->config;

	launch->cpu_time_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	if (config->daemonize)
		return in_child(start_daemon, 0, launch, err);
	if (!config->new_pid_ns)
		return become_monitor(launch, getpid(), err);

	/* When a session's leader exits, its terminal hangs up on those who are left. */
	bool leads_session = getsid(0) == getpid();

	return in_child(leads_session ? become_monitor_in_new_session : become_monitor,
			CLONE_NEWPID | (config->parent ? CLONE_PARENT : 0), launch, err);
}
