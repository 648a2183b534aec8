#include "sandbox/image/pipeline.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/guest_text.h"

#define WATCH_PERIOD_MS 200
/* Only the end of more than this is kept. */
#define SAID_MAX MIB
#define EXIT_NOT_RUN 127

struct interrupts interrupts_defer(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	struct interrupts interrupts;
	struct sigaction action;

	sigemptyset(&interrupts.deferred);
	ARRAY_FOR_EACH(number, signals)
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&interrupts.deferred, *number);
	sigprocmask(SIG_BLOCK, &interrupts.deferred, &interrupts.former_mask);
	return interrupts;
}

void interrupts_deliver(struct interrupts *interrupts)
{
	sigprocmask(SIG_SETMASK, &interrupts->former_mask, NULL);
}

static _Noreturn void execute(const struct stage *stage, const int streams[3], pid_t parent)
{
	sigset_t none;

	for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--)
		dup2(streams[fd], fd);
	if (stage->prepare)
		stage->prepare();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    fchdir(stage->directory_fd) == 0)
		execvp(stage->argv[0], (char *const *)stage->argv);
	dprintf(STDERR_FILENO, "cannot run %s: %m: install the package %s\n", stage->argv[0],
		stage->package);
	_exit(EXIT_NOT_RUN);
}

static int start(struct stage *stage, int input_fd, int output_fd, struct error *err)
{
	pid_t parent = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(err, "cannot make a pipe");

	AUTO_CLOSE int said_fd = ends[0], error_fd = ends[1];

	stage->pid = fork();
	if (stage->pid < 0)
		return error_errno(err, "cannot start %s", stage->argv[0]);
	if (stage->pid == 0)
		execute(stage, (int[]){ input_fd, output_fd < 0 ? error_fd : output_fd, error_fd },
			parent);
	stage->said_fd = take_fd(&said_fd);
	return 0;
}

static int start_all(struct pipeline *pipeline, struct error *err)
{
	AUTO_CLOSE int input_fd = pipeline->input_fd < 0 ?
					  open("/dev/null", O_RDONLY | O_CLOEXEC) :
					  fcntl(pipeline->input_fd, F_DUPFD_CLOEXEC, 0);
	struct stage *stage = pipeline->stages;

	if (input_fd < 0)
		return error_errno(err, "cannot open the input of %s", stage->argv[0]);
	for (; stage < pipeline->stages + pipeline->count - 1; stage++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return error_errno(err, "cannot make a pipe");

		AUTO_CLOSE int from_fd = input_fd, to_fd = ends[1];

		input_fd = ends[0];
		if (start(stage, from_fd, to_fd, err) < 0)
			return -1;
	}
	return start(stage, input_fd, pipeline->output_fd, err);
}

/* False at the end of what it has to say. */
static bool hear(struct stage *stage)
{
	char text[16 * KIB];
	ssize_t length = read(stage->said_fd, text, sizeof(text));

	if (length <= 0)
		return length < 0 && errno == EINTR;
	if (stage->said.length > SAID_MAX)
		buf_consume(&stage->said, SAID_MAX / 2);
	buf_append(&stage->said, text, length);
	return true;
}

static void reap(struct stage *stage)
{
	while (waitpid(stage->pid, &stage->status, 0) < 0 && errno == EINTR)
		;
	stage->pid = 0;
	/* A child of its own may still hold the pipe. */
	if (fd_set_nonblocking(stage->said_fd) == 0)
		while (hear(stage))
			;
	close_fd(&stage->said_fd);
}

/* A stage that is already on its way out keeps its own status, and its last words. */
static void stop(struct stage *stage)
{
	if (stage->pid <= 0)
		return;
	kill(stage->pid, SIGKILL);
	reap(stage);
	stage->was_stopped = WTERMSIG(stage->status) == SIGKILL;
}

/* Until all have ended, or one has failed. */
static int attend(struct pipeline *pipeline, struct error *err)
{
	AUTO_CLOSE int signal_fd = signalfd(-1, &pipeline->interrupts->deferred, SFD_CLOEXEC);
	struct pollfd polled[1 + PIPELINE_MAX_STAGES] = { { signal_fd, POLLIN } };

	if (signal_fd < 0)
		return error_errno(err, "cannot watch for signals");
	for (size_t running = pipeline->count; running;) {
		for (size_t i = 0; i < pipeline->count; i++)
			polled[1 + i] = (struct pollfd){ pipeline->stages[i].said_fd, POLLIN };
		if (poll(polled, 1 + pipeline->count, WATCH_PERIOD_MS) < 0 && errno != EINTR)
			return error_errno(err, "cannot wait for %s", pipeline->stages->argv[0]);
		if (polled[0].revents)
			return error_set(err, "it was interrupted");
		for (size_t i = 0; i < pipeline->count; i++) {
			struct stage *stage = &pipeline->stages[i];

			if (!polled[1 + i].revents || hear(stage))
				continue;
			reap(stage);
			if (stage->status)
				return 0;
			running--;
		}
		if (pipeline->watch(pipeline, err) < 0)
			return -1;
	}
	return 0;
}

uint64_t stage_cpu_ms(const struct stage *stage)
{
	clockid_t clock;

	if (stage->pid <= 0 || clock_getcpuclockid(stage->pid, &clock))
		return 0;
	return clock_ns(clock) / NS_PER_MS;
}

const char *stage_last_line(const struct stage *stage, char *buffer, size_t size)
{
	const char *start = (char *)stage->said.data ?: "", *end = start + stage->said.length;

	while (end > start && end[-1] == '\n')
		end--;

	const char *newline = memrchr(start, '\n', end - start);

	start = newline ? newline + 1 : start;
	return guest_text(buffer, size, start, end - start);
}

static void keep_first_line(struct buf *text)
{
	const uint8_t *newline = text->length ? memchr(text->data, '\n', text->length) : NULL;

	if (newline)
		text->length = newline - text->data;
}

/* A failure starves the stages after it, and breaks the pipe of the one before. */
static int blame(struct pipeline *pipeline, struct error *err)
{
	struct stage *culprit = NULL;
	char line[sizeof(err->message)];

	for (size_t i = 0; i < pipeline->count; i++) {
		struct stage *stage = &pipeline->stages[i];

		if (stage->said.failed)
			return error_set(err, "there is no memory for what %s says",
					 stage->argv[0]);
		if (stage->status && !stage->was_stopped &&
		    (!culprit || WTERMSIG(culprit->status) == SIGPIPE))
			culprit = stage;
	}
	if (!culprit)
		return 0;
	if (WIFSIGNALED(culprit->status))
		return error_set(err, "%s was ended by a signal: %s", basename(culprit->argv[0]),
				 strsignal(WTERMSIG(culprit->status)));
	if (culprit->sums_up)
		keep_first_line(&culprit->said);
	if (!*stage_last_line(culprit, line, sizeof(line)))
		return error_set(err, "%s failed without a word", basename(culprit->argv[0]));
	if (culprit->sums_up && !strstr(line, culprit->argv[0]))
		return error_set(err, "%s: %s", culprit->argv[0], line);
	return error_set(err, "%s", line);
}

int pipeline_run(struct pipeline *pipeline, struct error *err)
{
	int result = start_all(pipeline, err) < 0 ? -1 : attend(pipeline, err);

	/* From the end, so that none sees its input cut short and complains of that. */
	for (size_t i = pipeline->count; i--;)
		stop(&pipeline->stages[i]);
	return result < 0 ? -1 : blame(pipeline, err);
}
