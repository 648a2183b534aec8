/*
 * Usage: stopwatch [--times N] [--keep] [--step STEP]... -- COMMAND...
 *
 * Spawns a monitor, takes some steps with it, prints the milliseconds from the spawn to the end of
 * the last step, and kills it. Python's own spawning and polling take as long as the shortest of
 * these times. Wherever `{}` stands in the command, the number of the run takes its place.
 *
 *	connect PATH	to a Unix socket, as soon as it is there
 *	request TEXT	sends that, and waits for the head of a reply that says 2xx
 *	type TEXT	on the standard input
 *	expect TEXT	on the standard output or error
 *	zero		the time counts from here
 *
 * With --keep, the monitors all live until the stopwatch's own standard input ends.
 */
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/options.h"
#include "base/text.h"
#include "base/unix_socket.h"

#define TIMEOUT_MS 60000
#define RETRY_MS 100

struct settings {
	uint64_t times;
	bool keep;
	struct option_list steps;
};

static const struct option_spec options[] = {
	{ "times", "N", option_u64, offsetof(struct settings, times) },
	{ "keep", NULL, option_switch, offsetof(struct settings, keep) },
	{ "step", "STEP", option_list, offsetof(struct settings, steps), NULL, OPTION_REPEATABLE },
	{ 0 },
};

struct run {
	pid_t pid;
	int input_fd, output_fd, api_fd;
	uint64_t start_ns;
};

/* Returns what has come by then. */
static const char *read_until(int fd, const char *text)
{
	static char got[64 * KIB];
	size_t length = 0;

	for (got[0] = '\0'; !strstr(got, text); got[length] = '\0') {
		bool is_ready = poll(&(struct pollfd){ fd, POLLIN }, 1, TIMEOUT_MS) > 0;
		ssize_t count = is_ready ? read(fd, got + length, sizeof(got) - 1 - length) : 0;

		if (count <= 0)
			errx(EXIT_FAILURE, "'%s' never came:\n%s", text, got);
		length += (size_t)count;
	}
	return got;
}

static void send_text(int fd, const char *text)
{
	if (fd_write_all(fd, text, strlen(text)) < 0)
		err(EXIT_FAILURE, "cannot send '%s'", text);
}

/* Polling would compete with the monitor. The watch stays, as closing it takes milliseconds. */
static void step_connect(struct run *run, const char *path)
{
	uint64_t deadline_ms = clock_now_ms() + TIMEOUT_MS;
	int watch_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char directory[PATH_MAX], events[4096];

	text_copy(directory, sizeof(directory), path);
	if (inotify_add_watch(watch_fd, dirname(directory), IN_CREATE) < 0)
		err(EXIT_FAILURE, "cannot watch for %s", path);
	while ((run->api_fd = unix_connect(path, 0)) < 0) {
		if (clock_now_ms() > deadline_ms || waitpid(run->pid, NULL, WNOHANG))
			err(EXIT_FAILURE, "cannot connect to %s", path);
		/* A socket that is bound and refuses is about to listen. */
		if (errno != ENOENT)
			sched_yield();
		else if (read(watch_fd, events, sizeof(events)) < 0)
			poll(&(struct pollfd){ watch_fd, POLLIN }, 1, RETRY_MS);
	}
}

static void step_request(struct run *run, const char *request)
{
	send_text(run->api_fd, request);

	const char *reply = read_until(run->api_fd, "\r\n\r\n");

	if (!text_after(reply, "HTTP/1.1 2"))
		errx(EXIT_FAILURE, "%s\nwas answered with\n%s", request, reply);
}

static void take_step(struct run *run, const char *step)
{
	const char *text;

	if ((text = text_after(step, "connect ")))
		step_connect(run, text);
	else if ((text = text_after(step, "request ")))
		step_request(run, text);
	else if ((text = text_after(step, "type ")))
		send_text(run->input_fd, text);
	else if ((text = text_after(step, "expect ")))
		read_until(run->output_fd, text);
	else if (text_equal(step, "zero"))
		run->start_ns = clock_ns(CLOCK_MONOTONIC);
	else
		errx(EXIT_FAILURE, "unknown step: %s", step);
}

static char *with_number(const char *word, uint64_t number)
{
	const char *mark = strstr(word, "{}");
	struct buf text = {};

	if (mark)
		buf_printf(&text, "%.*s%ju", (int)(mark - word), word, (uintmax_t)number);
	buf_printf(&text, "%s%c", mark ? mark + 2 : word, '\0');
	return (char *)text.data;
}

/* posix_spawn() would add two system calls for each signal to the time. */
static pid_t spawn(char *const command[], int input_fd, int output_fd)
{
	/* NOLINTBEGIN(clang-analyzer-*) */
	pid_t pid = vfork();

	if (pid == 0) {
		dup2(input_fd, STDIN_FILENO);
		dup2(output_fd, STDOUT_FILENO);
		dup2(output_fd, STDERR_FILENO);
		execvp(command[0], command);
		_exit(EXIT_FAILURE);
	}
	/* NOLINTEND(clang-analyzer-*) */
	return pid;
}

static void start(struct run *run, char **words, size_t count, uint64_t number)
{
	char **command = calloc(count + 1, sizeof(*command));
	int input[2], output[2];

	if (!command || pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot prepare a run");
	for (size_t i = 0; i < count; i++)
		command[i] = with_number(words[i], number);

	*run = (struct run){ 0, input[1], output[0], -1, clock_ns(CLOCK_MONOTONIC) };
	run->pid = spawn(command, input[0], output[1]);
	if (run->pid < 0)
		err(EXIT_FAILURE, "cannot spawn %s", command[0]);

	close(input[0]);
	close(output[1]);
	for (size_t i = 0; i < count; i++)
		free(command[i]);
	free(command);
}

static struct run *runs;
static size_t first_alive, run_count;

static void end_runs(void)
{
	for (size_t i = first_alive; i < run_count; i++)
		kill(runs[i].pid, SIGKILL);
	for (; first_alive < run_count; first_alive++) {
		struct run *run = &runs[first_alive];

		waitpid(run->pid, NULL, 0);
		close_fd(&run->input_fd);
		close_fd(&run->output_fd);
		close_fd(&run->api_fd);
	}
}

static void allow_many_descriptors(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int argc, char **argv)
{
	struct settings settings = { .times = 1 };
	struct error error;
	int first = options_parse(options, argc, argv, &settings, &error);

	if (first < 0 || first == argc)
		errx(EXIT_FAILURE, "%s", first < 0 ? error.message : "there is no command");
	runs = calloc(settings.times, sizeof(*runs));
	if (!runs)
		err(EXIT_FAILURE, "--times");
	allow_many_descriptors();
	atexit(end_runs);

	while (run_count < settings.times) {
		struct run *run = &runs[run_count];

		start(run, argv + first, (size_t)(argc - first), run_count);
		run_count++;
		for (size_t i = 0; i < settings.steps.count; i++)
			take_step(run, settings.steps.items[i]);
		printf("%.4f\n", (double)(clock_ns(CLOCK_MONOTONIC) - run->start_ns) / NS_PER_MS);
		if (!settings.keep)
			end_runs();
	}
	fflush(stdout);
	while (settings.keep && getchar() != EOF)
		continue;
	return EXIT_SUCCESS;
}
