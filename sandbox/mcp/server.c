#include "sandbox/mcp/server.h"

#include <sys/signalfd.h>

#include "sandbox/mcp/methods.h"
#include "sandbox/relay.h"
#include "sandbox/streams.h"

#define READ_CHUNK (64 * KIB)
/* With this much that the client has not read, its further requests wait. */
#define BACKLOG_MAX MIB

struct server {
	struct loop loop;
	struct calls calls;
	struct watch signals;
	struct watch input, output; /* each is stopped if it is a file, which is always ready */
	struct buf in, out;
	struct rpc_reader reader;

	bool input_has_ended;
	bool is_ending;
	bool is_mute; /* it no longer waits for its answers to be read */
	int code;
	struct error *err;
};

static void end(struct server *server)
{
	if (!server->is_ending)
		calls_end(&server->calls);
	server->is_ending = true;
}

static void end_at_once(struct server *server, int code)
{
	end(server);
	server->is_mute = true;
	server->code = server->code ?: code;
}

static void signal_ready(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) > 0)
		end_at_once(container_of(watch, struct server, signals),
			    RELAY_SIGNAL_BASE + (int)info.ssi_signo);
}

static void input_ready(struct watch *watch, uint32_t events)
{
	struct server *server = container_of(watch, struct server, input);
	uint8_t data[READ_CHUNK];
	ssize_t count = streams_read(STDIN_FILENO, data, sizeof(data));

	if (count > 0) {
		buf_append(&server->in, data, (size_t)count);
	} else if (count == 0 || errno == ECONNRESET) {
		/* The last line may lack its end. */
		buf_append(&server->in, "\n", 1);
		server->input_has_ended = true;
	} else if (errno != EAGAIN) {
		end_at_once(server, error_errno(server->err, "cannot read standard input"));
	}
}

static void output_ready(struct watch *watch, uint32_t events)
{
	struct server *server = container_of(watch, struct server, output);
	ssize_t count = streams_write(STDOUT_FILENO, server->out.data, server->out.length);

	if (count >= 0)
		buf_consume(&server->out, (size_t)count);
	else if (errno == EPIPE || errno == ECONNRESET)
		end_at_once(server, EXIT_SUCCESS);
	else if (errno != EAGAIN)
		end_at_once(server, error_errno(server->err, "cannot write to standard output"));
}

static bool takes_requests(const struct server *server)
{
	return !server->is_ending && server->out.length < BACKLOG_MAX;
}

static void serve_input(struct server *server)
{
	struct buf *in = &server->in;
	struct rpc_message message;
	size_t taken = 0;

	while (taken < in->length && takes_requests(server)) {
		taken += rpc_read(&server->reader, in->data + taken, in->length - taken, &message);
		methods_serve(&server->calls, &message);
		rpc_message_free(&message);
	}
	if (taken)
		buf_consume(in, taken);
	if (server->input_has_ended && !in->length)
		end(server);
	if (in->failed || server->out.failed)
		end_at_once(server, error_set(server->err, "there is no memory for a message"));
}

static bool has_output(const struct server *server)
{
	return server->out.length && !server->is_mute;
}

/* True if it has run the handler, as it does for a file. */
static bool attend(struct watch *watch, uint32_t events, watch_handler *handler)
{
	if (watch->loop)
		watch_set(watch, events);
	else if (events)
		handler(watch, events);
	return !watch->loop && events;
}

static void serve(struct server *server)
{
	while (!server->is_ending || !TAILQ_EMPTY(&server->calls.list) || has_output(server)) {
		bool has_read =
			attend(&server->input, takes_requests(server) ? EPOLLIN : 0, input_ready);
		bool has_written =
			attend(&server->output, has_output(server) ? EPOLLOUT : 0, output_ready);

		loop_run_once(&server->loop, has_read || has_written ? 0 : -1);
		serve_input(server);
	}
}

static int watch_stream(struct server *server, struct watch *watch, int fd, watch_handler *handler)
{
	return watch_start(watch, &server->loop, fd, 0, handler) < 0 && errno != EPERM ? -1 : 0;
}

int server_run(const struct grant *grant, struct error *err)
{
	struct server server = { .calls = { grant, &server.loop, &server.out }, .err = err };
	sigset_t signals;

	TAILQ_INIT(&server.calls.list);
	signal(SIGPIPE, SIG_IGN);
	relay_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (loop_init(&server.loop, err) < 0)
		return -1;

	AUTO_CLOSE int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

	if (signal_fd < 0 ||
	    watch_start(&server.signals, &server.loop, signal_fd, EPOLLIN, signal_ready) < 0 ||
	    watch_stream(&server, &server.input, STDIN_FILENO, input_ready) < 0 ||
	    watch_stream(&server, &server.output, STDOUT_FILENO, output_ready) < 0)
		server.code = error_errno(err, "cannot watch the standard streams");
	else
		serve(&server);

	watch_stop(&server.output);
	watch_stop(&server.input);
	watch_stop(&server.signals);
	loop_destroy(&server.loop);
	buf_free(&server.reader.line);
	buf_free(&server.in);
	buf_free(&server.out);
	return server.code;
}
