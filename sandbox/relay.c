#include "sandbox/relay.h"

#include <fcntl.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/formats/channel.h"
#include "sandbox/guest_text.h"
#include "sandbox/streams.h"

#define INPUT_CHUNK (64 * KIB)
/* How long to wait for the last output and the last frame of a command that is being killed. */
#define KILL_PATIENCE_MS 2000

enum phase {
	AWAITING_HELLO,
	AWAITING_START,
	RUNNING,
	OVER
};

struct relay {
	const struct relay_command *command;
	struct loop *loop;
	struct error *err;
	struct channel channel;
	enum phase phase;
	uint32_t version;
	struct relay_result result;
	bool killing; /* which has settled the result */

	struct watch signals;
	struct timer deadline; /* of the start, then of the grace, then of the killing */
	struct timer time_limit;
	int ending_signal;
	struct raw_mode raw_mode;

	struct watch input; /* stopped if the input is a file, which is always ready */
	bool input_open;
	uint64_t credit;

	int screen_fd;
	struct watch stalled_output;
	size_t unwritten;	 /* of the frame at the head of the channel */
	uint64_t closed_outputs; /* a bit for each type of frame */
};

static bool is_settled(const struct relay *relay)
{
	return relay->phase == OVER || relay->killing;
}

static void settle(struct relay *relay, enum relay_end end, int exit_code)
{
	if (is_settled(relay))
		return;
	relay->result.end = end;
	relay->result.exit_code = exit_code;
}

static void finish(struct relay *relay, enum relay_end end, int exit_code)
{
	settle(relay, end, exit_code);
	relay->phase = OVER;
}

#define fail(relay, end, form, ...)                                    \
	do {                                                           \
		if (!is_settled(relay))                                \
			error_format((relay)->err, form, __VA_ARGS__); \
		finish(relay, end, AGENT_FAILURE_OTHER);               \
	} while (0)

static void send_text(struct relay *relay, enum agent_frame type, const char *text)
{
	channel_send(&relay->channel, type, text, strlen(text));
}

/* The agent gets the time limit too, so that it holds even if this process is killed. */
static void send_version_2_settings(struct relay *relay)
{
	const struct relay_command *command = relay->command;

	if (command->user)
		send_text(relay, AGENT_USER, command->user);
	if (command->make_directory)
		channel_send(&relay->channel, AGENT_MAKE_DIRECTORY, NULL, 0);
	if (command->timeout_ms)
		channel_send_words(&relay->channel, AGENT_TIME_LIMIT, (uint32_t)command->timeout_ms,
				   (uint32_t)(command->timeout_ms >> 32));
	channel_send(&relay->channel, AGENT_WATCH_LIMITS, NULL, 0);
}

static void send_request(struct relay *relay)
{
	const struct relay_command *command = relay->command;
	struct winsize window = streams_window();

	for (char *const *argument = command->argv; *argument; argument++)
		send_text(relay, AGENT_ARGUMENT, *argument);
	for (const char *const *variable = command->variables; variable && *variable; variable++)
		send_text(relay, AGENT_VARIABLE, *variable);
	if (command->directory)
		send_text(relay, AGENT_DIRECTORY, command->directory);
	if (command->terminal_streams)
		channel_send_words(&relay->channel, AGENT_TERMINAL, window.ws_row, window.ws_col,
				   command->terminal_streams);
	if (relay->version >= 2)
		send_version_2_settings(relay);
	channel_send(&relay->channel, AGENT_EXEC, NULL, 0);
	if (!command->pass_input && !(command->terminal_streams & BIT(STDIN_FILENO)))
		channel_send_words(&relay->channel, AGENT_CLOSE, STDIN_FILENO);
}

/* Credit alone would let an agent that reads nothing fill this process's memory. */
static bool wants_input(const struct relay *relay)
{
	return relay->input_open && relay->credit && channel_is_idle(&relay->channel) &&
	       !relay->channel.out_ended;
}

static void forward_input(struct relay *relay)
{
	uint8_t data[INPUT_CHUNK];
	ssize_t count = streams_read(STDIN_FILENO, data, MIN(sizeof(data), relay->credit));

	if (count > 0) {
		relay->credit -= (size_t)count;
		channel_send(&relay->channel, AGENT_STDIN, data, (size_t)count);
	} else if (count == 0 || errno == EIO || errno == EBADF) {
		/* Those errors are a terminal that has hung up, and nohup's stand-in for one. */
		relay->input_open = false;
		channel_send_words(&relay->channel, AGENT_CLOSE, STDIN_FILENO);
	} else if (errno != EAGAIN) {
		fail(relay, RELAY_FAILED, ERROR_WITH_ERRNO, "cannot read standard input");
	}
}

static void input_ready(struct watch *watch, uint32_t events)
{
	struct relay *relay = container_of(watch, struct relay, input);

	if (wants_input(relay))
		forward_input(relay);
}

static void pace_input(struct relay *relay)
{
	if (!relay->input.loop && wants_input(relay))
		forward_input(relay);
	watch_set(&relay->input, wants_input(relay) ? EPOLLIN : 0);
}

static void open_input(struct relay *relay)
{
	if (watch_start(&relay->input, relay->loop, STDIN_FILENO, 0, input_ready) < 0 &&
	    errno != EPERM)
		fail(relay, RELAY_FAILED, ERROR_WITH_ERRNO, "cannot watch standard input");
	if (relay->command->terminal_streams & BIT(STDIN_FILENO))
		streams_enter_raw_mode(&relay->raw_mode);
	relay->input_open = true;
}

static void output_ready(struct watch *watch, uint32_t events)
{
	watch_stop(watch);
}

/* The command learns that its reader has left in the way that it would on this host. */
static void close_output(struct relay *relay, int fd, enum agent_frame type)
{
	uint64_t bit = BIT(type - AGENT_STDOUT);

	if (relay->closed_outputs & bit)
		return;
	relay->closed_outputs |= bit;
	if (type == AGENT_SCREEN)
		channel_send_words(&relay->channel, AGENT_SIGNAL, SIGHUP);
	else
		channel_send_words(&relay->channel, AGENT_CLOSE, (uint32_t)fd);
}

/* If the reader stalls, the frame stays where it is, and holds up those behind it. */
static void write_output(struct relay *relay, int fd, const struct frame *frame)
{
	struct relay_observer *observer = relay->command->observer;
	size_t left = relay->unwritten ?: frame->length;

	if (observer && !relay->unwritten)
		observer->output(observer, frame->type, frame->payload, frame->length);

	ssize_t count = streams_write(fd, frame->payload + frame->length - left, left);

	if (count < 0 && (errno == EPIPE || errno == EIO)) {
		close_output(relay, fd, frame->type);
		count = (ssize_t)left;
	} else if (count < 0 && errno != EAGAIN) {
		fail(relay, RELAY_FAILED, ERROR_WITH_ERRNO, "cannot write the command's output");
		return;
	}
	relay->unwritten = left - (size_t)MAX(count, 0);
	if (relay->unwritten &&
	    watch_start(&relay->stalled_output, relay->loop, fd, EPOLLOUT, output_ready) < 0 &&
	    errno != EPERM)
		fail(relay, RELAY_FAILED, ERROR_WITH_ERRNO, "cannot watch the command's output");
}

/* Each of these is false if the frame's contents are not allowed. */

static bool on_hello(struct relay *relay, const struct frame *frame)
{
	if (frame_word(frame, 0) != AGENT_MAGIC || !frame_word(frame, 1))
		return false;
	relay->version = frame_word(frame, 1);
	relay->phase = AWAITING_START;
	if (relay->version < 2 && relay->command->user)
		fail(relay, RELAY_FAILED, ERROR_PLAIN,
		     "the guest's agent is too old to run a command as another user");
	else
		send_request(relay);
	return true;
}

static bool on_started(struct relay *relay, const struct frame *frame)
{
	struct relay_observer *observer = relay->command->observer;

	relay->phase = RUNNING;
	if (observer)
		observer->started(observer, frame_word(frame, 0));
	if (relay->killing)
		return true;
	timer_stop(&relay->deadline);
	if (relay->command->pass_input)
		open_input(relay);
	return true;
}

static bool on_credit(struct relay *relay, const struct frame *frame)
{
	relay->credit = MIN(relay->credit + frame_word(frame, 0), UINT32_MAX);
	return true;
}

static bool on_output(struct relay *relay, const struct frame *frame)
{
	write_output(relay, frame->type == AGENT_STDOUT ? STDOUT_FILENO : STDERR_FILENO, frame);
	return true;
}

static bool on_screen(struct relay *relay, const struct frame *frame)
{
	if (relay->screen_fd < 0)
		return false;
	write_output(relay, relay->screen_fd, frame);
	return true;
}

static bool on_limits(struct relay *relay, const struct frame *frame)
{
	relay->result.limits |= frame_word(frame, 0) &
				(AGENT_LIMIT_MEMORY | AGENT_LIMIT_DISK | AGENT_LIMIT_PROCESSES);
	return true;
}

static bool on_exited(struct relay *relay, const struct frame *frame)
{
	if (frame_word(frame, 0) > UINT8_MAX)
		return false;
	finish(relay, RELAY_EXITED, (int)frame_word(frame, 0));
	return true;
}

static bool on_killed(struct relay *relay, const struct frame *frame)
{
	uint32_t signal = frame_word(frame, 0);

	if (!signal || signal >= NSIG)
		return false;
	if (frame_word(frame, 1))
		relay->result.limits |= AGENT_LIMIT_MEMORY;
	finish(relay, frame_word(frame, 1) ? RELAY_OUT_OF_MEMORY : RELAY_KILLED,
	       RELAY_SIGNAL_BASE + (int)signal);
	return true;
}

static bool on_failed(struct relay *relay, const struct frame *frame)
{
	uint32_t kind = frame_word(frame, 0);
	char text[sizeof(relay->err->message)];

	if (kind < AGENT_FAILURE_OTHER || kind > AGENT_FAILURE_NOT_FOUND)
		return false;
	guest_text_of_failure(text, sizeof(text), frame);
	if (!is_settled(relay))
		error_format(relay->err, ERROR_PLAIN, "%s", text);
	finish(relay, RELAY_REFUSED, (int)kind);
	return true;
}

static const struct {
	enum agent_frame type;
	enum phase phase;
	size_t words; /* at least */
	bool (*handle)(struct relay *relay, const struct frame *frame);
} frame_rules[] = {
	{ AGENT_HELLO, AWAITING_HELLO, 2, on_hello },
	{ AGENT_STARTED, AWAITING_START, 1, on_started },
	{ AGENT_FAILED, AWAITING_START, 1, on_failed },
	{ AGENT_CREDIT, RUNNING, 1, on_credit },
	{ AGENT_STDOUT, RUNNING, 0, on_output },
	{ AGENT_STDERR, RUNNING, 0, on_output },
	{ AGENT_SCREEN, RUNNING, 0, on_screen },
	{ AGENT_LIMITS, RUNNING, 1, on_limits },
	{ AGENT_EXITED, RUNNING, 1, on_exited },
	{ AGENT_KILLED, RUNNING, 2, on_killed },
	{ AGENT_FAILED, RUNNING, 1, on_failed },
};

static bool handle_frame(struct relay *relay, const struct frame *frame)
{
	ARRAY_FOR_EACH(rule, frame_rules)
		if (rule->type == frame->type && rule->phase == relay->phase)
			return frame->length >= rule->words * FRAME_WORD &&
			       rule->handle(relay, frame);
	return false;
}

static void handle_frames(struct relay *relay)
{
	struct channel *channel = &relay->channel;
	struct frame frame;

	while (relay->phase != OVER && !relay->stalled_output.loop) {
		if (!channel_peek(channel, &frame)) {
			if (channel->garbled)
				fail(relay, RELAY_GARBLED, ERROR_PLAIN,
				     "the guest's agent sent a frame that is too long");
			else if (channel->in_ended)
				fail(relay, RELAY_LOST, ERROR_PLAIN,
				     "the connection to the guest's agent ended");
			return;
		}
		if (!handle_frame(relay, &frame))
			fail(relay, RELAY_GARBLED, ERROR_PLAIN,
			     "the guest's agent sent a bad frame of type %u", frame.type);
		if (!relay->unwritten)
			channel_take(channel);
	}
}

/* relay_run() looks at the channel after every turn of the loop. */
static void channel_progressed(struct channel *channel)
{
}

static void start_is_late(struct timer *timer)
{
	struct relay *relay = container_of(timer, struct relay, deadline);

	fail(relay, RELAY_LOST, ERROR_PLAIN, "the guest's agent did not answer in time");
}

static void stop_waiting(struct timer *timer)
{
	container_of(timer, struct relay, deadline)->phase = OVER;
}

static void kill_command(struct relay *relay, enum relay_end end, int exit_code)
{
	if (is_settled(relay))
		return;
	if (relay->phase == AWAITING_HELLO) {
		finish(relay, end, exit_code);
		return;
	}
	settle(relay, end, exit_code);
	relay->killing = true;
	if (relay->version >= 2)
		channel_send(&relay->channel, AGENT_KILL, NULL, 0);
	else
		channel_send_words(&relay->channel, AGENT_SIGNAL, SIGKILL);
	timer_start(&relay->deadline, relay->loop, KILL_PATIENCE_MS, stop_waiting);
}

static void time_is_up(struct timer *timer)
{
	kill_command(container_of(timer, struct relay, time_limit), RELAY_TIMED_OUT,
		     RELAY_TIMED_OUT_CODE);
}

static void grace_is_over(struct timer *timer)
{
	struct relay *relay = container_of(timer, struct relay, deadline);

	kill_command(relay, RELAY_INTERRUPTED, RELAY_SIGNAL_BASE + relay->ending_signal);
}

static void forward_signal(struct relay *relay, int signal)
{
	if (relay->phase != RUNNING || relay->command->kill_on_signal) {
		kill_command(relay, RELAY_INTERRUPTED, RELAY_SIGNAL_BASE + signal);
		return;
	}
	channel_send_words(&relay->channel, AGENT_SIGNAL, (uint32_t)signal);
	if (signal == SIGUSR1 || signal == SIGUSR2 || relay->ending_signal || relay->killing)
		return;
	relay->ending_signal = signal;
	if (relay->command->grace_ms)
		timer_start(&relay->deadline, relay->loop, relay->command->grace_ms, grace_is_over);
}

static void signal_ready(struct watch *watch, uint32_t events)
{
	struct relay *relay = container_of(watch, struct relay, signals);
	struct winsize window = streams_window();
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) < 0)
		return;
	if (info.ssi_signo != SIGWINCH)
		forward_signal(relay, (int)info.ssi_signo);
	else if (relay->command->terminal_streams && relay->phase != AWAITING_HELLO)
		channel_send_words(&relay->channel, AGENT_RESIZE, window.ws_row, window.ws_col);
}

void relay_signals(sigset_t *signals)
{
	static const int passed[] = { SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	struct sigaction hang_up;

	sigemptyset(signals);
	ARRAY_FOR_EACH(signal, passed)
		sigaddset(signals, *signal);
	/* Blocking it would undo nohup. */
	if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(signals, SIGHUP);
}

static int open_signals(void)
{
	sigset_t signals, blocked;

	relay_signals(&signals);
	sigaddset(&signals, SIGWINCH);
	blocked = signals;
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* A duplicate, as epoll cannot watch one descriptor twice. */
static int open_screen(unsigned int terminal_streams)
{
	static const int preferred[] = { STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO };

	ARRAY_FOR_EACH(fd, preferred)
		if (terminal_streams & BIT(*fd))
			return fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	return -1;
}

static void converse(struct relay *relay)
{
	if (relay->command->start_timeout_ms)
		timer_start(&relay->deadline, relay->loop, relay->command->start_timeout_ms,
			    start_is_late);
	if (relay->command->timeout_ms)
		timer_start(&relay->time_limit, relay->loop, relay->command->timeout_ms,
			    time_is_up);
	while (relay->phase != OVER && !relay->loop->done) {
		pace_input(relay);
		if (relay->phase != OVER)
			loop_run_once(relay->loop, -1);
		handle_frames(relay);
	}
	finish(relay, RELAY_CANCELLED, AGENT_FAILURE_OTHER);
}

/* Linux takes no longer string than a frame does, but an image may hold one. */
static bool fit_in_frames(const char *const *texts)
{
	for (; texts && *texts; texts++)
		if (strlen(*texts) > FRAME_PAYLOAD_MAX)
			return false;
	return true;
}

struct relay_result relay_run(struct loop *loop, int fd, const struct relay_command *command,
			      struct error *err)
{
	AUTO_CLOSE int screen_fd = open_screen(command->terminal_streams);
	AUTO_CLOSE int signal_fd = open_signals();
	struct relay relay = {
		.command = command, .loop = loop, .err = err, .screen_fd = screen_fd
	};

	if (!fit_in_frames((const char *const *)command->argv) ||
	    !fit_in_frames(command->variables))
		fail(&relay, RELAY_FAILED, ERROR_PLAIN,
		     "an argument or a variable is longer than the limit of %d KiB",
		     (int)(FRAME_PAYLOAD_MAX / KIB));
	else if (signal_fd < 0 || (command->terminal_streams && screen_fd < 0) ||
		 watch_start(&relay.signals, loop, signal_fd, EPOLLIN, signal_ready) < 0 ||
		 channel_start(&relay.channel, loop, fd, channel_progressed) < 0)
		fail(&relay, RELAY_FAILED, ERROR_WITH_ERRNO, "cannot talk to the guest's agent");
	else
		converse(&relay);

	streams_leave_raw_mode(&relay.raw_mode);
	timer_stop(&relay.deadline);
	timer_stop(&relay.time_limit);
	watch_stop(&relay.stalled_output);
	watch_stop(&relay.input);
	watch_stop(&relay.signals);
	channel_stop(&relay.channel);
	return relay.result;
}
