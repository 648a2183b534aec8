#include "guest/agent.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "guest/process.h"

/* Above what execve() takes, so that the kernel's limit is the one that users meet. */
#define STRINGS_MAX (8 * MIB)
#define ANY_LENGTH (-1)

/* It lasts until both its stream and its process are over, in either order. */
struct session {
	const struct request_kind *requests;
	struct loop *loop;
	int fd;
	struct channel channel;
	struct spawn_request request;
	struct process process;
	LIST_ENTRY(session) link;
};

static int store_string(struct buf *strings, const struct frame *frame, struct error *err)
{
	if (memchr(frame->payload, '\0', frame->length))
		return error_set(err, "it holds a NUL");
	if (strings->length + frame->length >= STRINGS_MAX)
		return error_set(err, "the command is too long: the limit is %d MiB",
				 (int)(STRINGS_MAX / MIB));
	buf_append(strings, frame->payload, frame->length);
	buf_append(strings, "", 1);
	return strings->failed ? error_set(err, "there is no memory for it") : 0;
}

static int on_argument(struct session *session, const struct frame *frame, struct error *err)
{
	return store_string(&session->request.arguments, frame, err);
}

static int on_variable(struct session *session, const struct frame *frame, struct error *err)
{
	const uint8_t *equals = memchr(frame->payload, '=', frame->length);

	if (!equals || equals == frame->payload)
		return error_set(err, "it is not NAME=VALUE");
	return store_string(&session->request.variables, frame, err);
}

static int store_only_string(struct buf *string, const struct frame *frame, struct error *err)
{
	if (string->length)
		return error_set(err, "the command has one already");
	return store_string(string, frame, err);
}

static int on_directory(struct session *session, const struct frame *frame, struct error *err)
{
	return store_only_string(&session->request.directory, frame, err);
}

static int on_user(struct session *session, const struct frame *frame, struct error *err)
{
	return store_only_string(&session->request.user, frame, err);
}

static int on_make_directory(struct session *session, const struct frame *frame, struct error *err)
{
	session->request.make_directory = true;
	return 0;
}

static int on_time_limit(struct session *session, const struct frame *frame, struct error *err)
{
	session->process.time_limit_ms = frame_word(frame, 0) | (uint64_t)frame_word(frame, 1)
									<< 32;
	return 0;
}

static int on_watch_limits(struct session *session, const struct frame *frame, struct error *err)
{
	session->process.reports_limits = true;
	return 0;
}

static struct winsize window_in(const struct frame *frame)
{
	return (struct winsize){ .ws_row = MIN(frame_word(frame, 0), UINT16_MAX),
				 .ws_col = MIN(frame_word(frame, 1), UINT16_MAX) };
}

static int on_terminal(struct session *session, const struct frame *frame, struct error *err)
{
	uint32_t streams = frame_word(frame, 2);

	if (!streams || streams > AGENT_ALL_STREAMS)
		return error_set(err, "%u is not a set of standard streams", streams);
	session->request.window = window_in(frame);
	session->request.terminal_streams = streams;
	return 0;
}

static int on_exec(struct session *session, const struct frame *frame, struct error *err)
{
	int result = process_start(&session->process, session->loop, &session->request, err);

	spawn_request_free(&session->request);
	return result;
}

static int on_stdin(struct session *session, const struct frame *frame, struct error *err)
{
	return process_feed(&session->process, frame->payload, frame->length, err);
}

static int on_close(struct session *session, const struct frame *frame, struct error *err)
{
	uint32_t stream = frame_word(frame, 0);

	if (stream > SPAWN_STDERR)
		return error_set(err, "%u is not a standard stream", stream);
	process_close(&session->process, stream);
	return 0;
}

static int on_signal(struct session *session, const struct frame *frame, struct error *err)
{
	uint32_t signal = frame_word(frame, 0);

	if (!signal || signal >= NSIG)
		return error_set(err, "%u is not a signal", signal);
	process_signal(&session->process, (int)signal);
	return 0;
}

static int on_resize(struct session *session, const struct frame *frame, struct error *err)
{
	struct winsize window = window_in(frame);

	process_resize(&session->process, &window);
	return 0;
}

static int on_kill(struct session *session, const struct frame *frame, struct error *err)
{
	process_kill(&session->process);
	return 0;
}

static const struct frame_rule {
	enum agent_frame type;
	const char *name;
	int (*handle)(struct session *session, const struct frame *frame, struct error *err);
	int words;
	bool after_exec;
} frame_rules[] = {
	{ AGENT_ARGUMENT, "ARGUMENT", on_argument, ANY_LENGTH, false },
	{ AGENT_VARIABLE, "VARIABLE", on_variable, ANY_LENGTH, false },
	{ AGENT_DIRECTORY, "DIRECTORY", on_directory, ANY_LENGTH, false },
	{ AGENT_TERMINAL, "TERMINAL", on_terminal, 3, false },
	{ AGENT_USER, "USER", on_user, ANY_LENGTH, false },
	{ AGENT_MAKE_DIRECTORY, "MAKE_DIRECTORY", on_make_directory, 0, false },
	{ AGENT_TIME_LIMIT, "TIME_LIMIT", on_time_limit, 2, false },
	{ AGENT_WATCH_LIMITS, "WATCH_LIMITS", on_watch_limits, 0, false },
	{ AGENT_EXEC, "EXEC", on_exec, 0, false },
	{ AGENT_STDIN, "STDIN", on_stdin, ANY_LENGTH, true },
	{ AGENT_CLOSE, "CLOSE", on_close, 1, true },
	{ AGENT_SIGNAL, "SIGNAL", on_signal, 1, true },
	{ AGENT_RESIZE, "RESIZE", on_resize, 2, true },
	{ AGENT_KILL, "KILL", on_kill, 0, true },
};

static int apply_rule(struct session *session, const struct frame_rule *rule,
		      const struct frame *frame, struct error *err)
{
	if (rule->after_exec != session->process.running)
		return error_set(err, "it must come %s EXEC",
				 rule->after_exec ? "after" : "before");
	if (rule->words != ANY_LENGTH && frame->length != rule->words * FRAME_WORD)
		return error_set(err, "its length is %u, not %zu", frame->length,
				 rule->words * FRAME_WORD);
	return rule->handle(session, frame, err);
}

static int serve_request(struct session *session, const struct request_kind *kind,
			 const struct frame *frame, struct error *err)
{
	struct request request = { session->loop, frame, &session->channel };

	if (session->process.running)
		return error_set(err, "the agent refuses %s: it cannot follow EXEC", kind->name);

	int result = kind->serve(&request, err);

	if (request.stream_taken)
		channel_stop(&session->channel);
	if (result < 0)
		return error_prefix(err, "the agent refuses %s", kind->name);
	channel_send_words(&session->channel, AGENT_EXITED, 0);
	session->process.muted = true;
	return 0;
}

static int handle_frame(struct session *session, const struct frame *frame, struct error *err)
{
	ARRAY_FOR_EACH(rule, frame_rules) {
		if (rule->type != frame->type)
			continue;
		if (apply_rule(session, rule, frame, err) < 0)
			return error_prefix(err, "the agent refuses %s", rule->name);
		return 0;
	}
	for (const struct request_kind *kind = session->requests; kind && kind->name; kind++)
		if (kind->type == frame->type)
			return serve_request(session, kind, frame, err);
	return error_set(err, "version %d of the agent knows no frame of type %u", AGENT_VERSION,
			 frame->type);
}

/* A host that has only shut down its own direction still gets the command's output. */
static bool stream_is_over(const struct session *session)
{
	const struct channel *channel = &session->channel;
	bool more_to_say = session->process.running && !session->process.muted;

	return channel->out_ended ||
	       (channel->in_ended && !more_to_say && channel_is_idle(channel));
}

static void release_what_is_over(struct session *session)
{
	if (session->fd >= 0 && stream_is_over(session)) {
		channel_stop(&session->channel);
		close_fd(&session->fd);
		spawn_request_free(&session->request);
	}
	if (session->fd < 0 && process_is_over(&session->process)) {
		LIST_REMOVE(session, link);
		free(session);
	}
}

static void process_progressed(struct process *process)
{
	release_what_is_over(container_of(process, struct session, process));
}

static void channel_progressed(struct channel *channel)
{
	struct session *session = container_of(channel, struct session, channel);
	struct process *process = &session->process;
	struct frame frame;
	struct error err;

	for (; channel_peek(channel, &frame); channel_take(channel))
		if (!process->muted && handle_frame(session, &frame, &err) < 0)
			process_fail(process, AGENT_FAILURE_OTHER, &err);
	if (channel->garbled) {
		error_format(&err, ERROR_PLAIN, "the agent refuses a frame that is too long");
		process_fail(process, AGENT_FAILURE_OTHER, &err);
	}
	/* Losing the stream ends a pipe of input, but types nothing on a terminal. */
	if ((channel->in_ended || channel->out_ended) && !process->input_on_terminal)
		process_close(process, SPAWN_STDIN);
	process_pace_output(process);
	release_what_is_over(session);
}

int agent_serve(struct agent *agent, int fd, struct error *err)
{
	AUTO_CLOSE int owned = fd;
	AUTO_FREE struct session *session = calloc(1, sizeof(*session));
	struct loop *loop = agent->children.loop;

	if (!session || channel_start(&session->channel, loop, fd, channel_progressed) < 0)
		return error_errno(err, "cannot serve a connection");
	session->requests = agent->requests;
	session->loop = loop;
	session->fd = take_fd(&owned);
	session->process.channel = &session->channel;
	session->process.progressed = process_progressed;
	channel_send_words(&session->channel, AGENT_HELLO, AGENT_MAGIC, AGENT_VERSION);
	LIST_INSERT_HEAD(&agent->sessions, session, link);
	session = NULL;
	return 0;
}

static void child_ended(struct agent *agent, pid_t pid, int status)
{
	struct session *session;

	LIST_FOREACH(session, &agent->sessions, link) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow LIST_REMOVE() */
		if (session->process.running && session->process.child.pid == pid) {
			process_ended(&session->process, status);
			release_what_is_over(session);
			return;
		}
	}
}

static void reap_children(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(watch->fd, &info, sizeof(info)) < 0)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		child_ended(container_of(watch, struct agent, children), pid, status);
}

int agent_init(struct agent *agent, struct loop *loop, const struct request_kind *requests,
	       struct error *err)
{
	sigset_t signals;

	agent->requests = requests;
	LIST_INIT(&agent->sessions);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);

	AUTO_CLOSE int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

	sigaddset(&signals, SIGPIPE);
	if (fd < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0 ||
	    watch_start(&agent->children, loop, fd, EPOLLIN, reap_children) < 0)
		return error_errno(err, "cannot watch for the end of commands");
	take_fd(&fd);
	return 0;
}
