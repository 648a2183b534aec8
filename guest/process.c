#include "guest/process.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>

#define INPUT_WINDOW (256 * KIB)
#define READ_SIZE (64 * KIB)
/* More than a terminal holds. Unlike a pipe, it cannot be asked how much that is. */
#define TERMINAL_BACKLOG_MAX (128 * KIB)

static const enum agent_frame output_frames[SPAWN_STREAMS] = {
	[SPAWN_STDOUT] = AGENT_STDOUT,
	[SPAWN_STDERR] = AGENT_STDERR,
	[SPAWN_TERMINAL] = AGENT_SCREEN,
};

static bool is_open(const struct process *process, enum spawn_stream stream)
{
	return process->streams[stream].watch.loop;
}

static void close_stream(struct process *process, enum spawn_stream stream)
{
	watch_stop(&process->streams[stream].watch);
	close_fd(&process->child.fds[stream]);
	if (stream == SPAWN_STDIN)
		buf_free(&process->input);
}

static void write_input(struct watch *watch, uint32_t events)
{
	struct process *process = container_of(watch, struct process_stream, watch)->process;
	struct buf *input = &process->input;
	ssize_t count = input->length ? write(watch->fd, input->data, input->length) : 0;

	if (count > 0) {
		buf_consume(input, (size_t)count);
		if (!process->input_ended)
			channel_send_words(process->channel, AGENT_CREDIT, (uint32_t)count);
	}
	if ((count < 0 && (errno != EAGAIN || (events & EPOLLHUP))) ||
	    (process->input_ended && !input->length))
		close_stream(process, SPAWN_STDIN);
	else if (!input->length)
		watch_set(watch, 0);
	process->progressed(process);
}

int process_feed(struct process *process, const void *data, size_t length, struct error *err)
{
	if (process->input_ended)
		return error_set(err, "input follows the end of the input");
	if (length > INPUT_WINDOW - process->input.length)
		return error_set(err, "input goes beyond the credit given");
	if (!length || !is_open(process, SPAWN_STDIN))
		return 0;
	buf_append(&process->input, data, length);
	if (process->input.failed)
		return error_set(err, "there is no memory for the command's input");
	process->input_mid_line = ((const char *)data)[length - 1] != '\n';
	watch_set(&process->streams[SPAWN_STDIN].watch, EPOLLOUT);
	return 0;
}

/* A terminal has no end but the key for it, whose first press only finishes a line under way. */
static void type_end_of_file(struct process *process)
{
	struct termios modes;

	if (tcgetattr(process->child.fds[SPAWN_STDIN], &modes) < 0)
		return;
	if (process->input_mid_line)
		buf_append(&process->input, &modes.c_cc[VEOF], 1);
	buf_append(&process->input, &modes.c_cc[VEOF], 1);
}

void process_close(struct process *process, enum spawn_stream stream)
{
	if (stream != SPAWN_STDIN) {
		if (is_open(process, stream))
			close_stream(process, stream);
	} else if (!process->input_ended) {
		process->input_ended = true;
		if (process->input_on_terminal)
			type_end_of_file(process);
		watch_set(&process->streams[stream].watch, EPOLLOUT);
	}
}

/* Returns how many bytes it passed on. */
static size_t forward_output(struct process *process, enum spawn_stream stream)
{
	static uint8_t data[READ_SIZE];
	ssize_t count = read(process->child.fds[stream], data, sizeof(data));

	if (count > 0 && !process->muted)
		channel_send(process->channel, output_frames[stream], data, (size_t)count);
	if (count == 0 || (count < 0 && errno != EAGAIN)) {
		/* Closing a terminal would hang up on a command that has only let go of it. */
		if (stream == SPAWN_TERMINAL && process->running)
			watch_stop(&process->streams[stream].watch);
		else
			close_stream(process, stream);
	}
	return (size_t)MAX(count, 0);
}

void process_pace_output(struct process *process)
{
	bool wanted = process->muted || channel_is_idle(process->channel);

	for (int stream = SPAWN_STDOUT; stream < SPAWN_STREAMS; stream++)
		watch_set(&process->streams[stream].watch, wanted ? EPOLLIN : 0);
}

static void read_output(struct watch *watch, uint32_t events)
{
	struct process_stream *stream = container_of(watch, struct process_stream, watch);
	struct process *process = stream->process;

	forward_output(process, (enum spawn_stream)(stream - process->streams));
	process_pace_output(process);
	process->progressed(process);
}

static int watch_streams(struct process *process, struct loop *loop)
{
	for (int stream = 0; stream < SPAWN_STREAMS; stream++) {
		int fd = process->child.fds[stream];

		process->streams[stream].process = process;
		if (fd >= 0 && watch_start(&process->streams[stream].watch, loop, fd, 0,
					   stream == SPAWN_STDIN ? write_input : read_output) < 0)
			return -1;
	}
	return 0;
}

static void time_is_up(struct timer *timer)
{
	process_kill(container_of(timer, struct process, time_limit));
}

int process_start(struct process *process, struct loop *loop, const struct spawn_request *request,
		  struct error *err)
{
	process->loop = loop;
	process->cgroup = cgroup_create();
	gauge_start(&process->gauge, process->cgroup);
	if (spawn_start(request, process->cgroup, &process->child, err) < 0) {
		cgroup_release(take_pointer(&process->cgroup), loop);
		return -1;
	}
	if (process->reports_limits)
		gauge_watch_disk(&process->gauge, loop);
	if (process->time_limit_ms)
		timer_start(&process->time_limit, loop, process->time_limit_ms, time_is_up);
	process->running = true;
	process->input_on_terminal = request->terminal_streams & BIT(SPAWN_STDIN);
	if (watch_streams(process, loop) < 0) {
		process_kill(process);
		return error_errno(err, "cannot watch the command's streams");
	}
	channel_send_words(process->channel, AGENT_STARTED, (uint32_t)process->child.pid);
	channel_send_words(process->channel, AGENT_CREDIT, INPUT_WINDOW);
	return 0;
}

void process_signal(struct process *process, int signal)
{
	/* The group does not exist until the child has first run. */
	if (process->running && kill(-process->child.pid, signal) < 0)
		kill(process->child.pid, signal);
}

void process_kill(struct process *process)
{
	process->killed = true;
	cgroup_kill(process->cgroup);
	process_signal(process, SIGKILL);
}

void process_resize(struct process *process, const struct winsize *window)
{
	if (is_open(process, SPAWN_TERMINAL))
		ioctl(process->child.fds[SPAWN_TERMINAL], TIOCSWINSZ, window);
}

/* Stops at what is there now, as a process in the background may write for ever. */
static void forward_backlog(struct process *process, enum spawn_stream stream)
{
	int left = TERMINAL_BACKLOG_MAX;
	size_t count = 1;

	if (stream != SPAWN_TERMINAL)
		ioctl(process->child.fds[stream], FIONREAD, &left);
	for (; left > 0 && count; left -= (int)count)
		count = forward_output(process, stream);
}

static void mute(struct process *process)
{
	process->muted = true;
	process->input_ended = true;
	if (is_open(process, SPAWN_STDIN))
		close_stream(process, SPAWN_STDIN);
	process_pace_output(process);
}

void process_fail(struct process *process, enum agent_failure kind, const struct error *err)
{
	AUTO_BUF struct buf payload = { 0 };

	buf_append_le(&payload, kind, FRAME_WORD);
	buf_append(&payload, err->message, strlen(err->message));
	if (!process->muted)
		channel_send(process->channel, AGENT_FAILED, payload.data, payload.length);
	mute(process);
}

static void send_status(struct process *process, int status, uint32_t limits)
{
	if (process->reports_limits)
		channel_send_words(process->channel, AGENT_LIMITS, limits);
	if (WIFEXITED(status))
		channel_send_words(process->channel, AGENT_EXITED, WEXITSTATUS(status));
	else
		channel_send_words(process->channel, AGENT_KILLED, WTERMSIG(status),
				   WTERMSIG(status) == SIGKILL && (limits & AGENT_LIMIT_MEMORY) &&
					   !process->killed);
}

void process_ended(struct process *process, int status)
{
	uint32_t limits = gauge_stop(&process->gauge, status != 0);
	struct spawn_failure failure;

	process->running = false;
	timer_stop(&process->time_limit);
	cgroup_release(take_pointer(&process->cgroup), process->loop);
	for (int stream = SPAWN_STDOUT; stream < SPAWN_STREAMS; stream++) {
		if (is_open(process, stream))
			forward_backlog(process, stream);
		else
			close_stream(process, stream);
	}
	if (spawn_failed(&process->child, &failure))
		process_fail(process, failure.kind, &failure.err);
	else if (!process->muted)
		send_status(process, status, limits);
	close_stream(process, SPAWN_STDIN);
	mute(process);
}

bool process_is_over(const struct process *process)
{
	for (int stream = 0; stream < SPAWN_STREAMS; stream++)
		if (is_open(process, stream))
			return false;
	return !process->running;
}
