#include "api/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "api/routes.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "base/unix_socket.h"

#define READ_SIZE 2048

/* Nothing is read while there is output, so a client that does not read holds up only itself. */
struct connection {
	struct server *server;
	struct watch watch;
	struct timer deadline;
	struct http_message request;
	struct reply reply;
	struct buf input;
	struct buf output;
	bool continued; /* "100 Continue" has been sent for this request */
	bool closing;	/* no more requests are served */
};

static bool has_text(const struct reply *reply)
{
	return reply->text.length || reply->text.failed;
}

static void format_reply(struct buf *out, unsigned int status, const struct reply *reply,
			 bool closing)
{
	buf_printf(out, "HTTP/1.1 %u \r\nServer: Firecracker API\r\nConnection: %s\r\n", status,
		   closing ? "close" : "keep-alive");
	if (reply->deprecated)
		buf_printf(out, "Deprecation: true\r\n");
	if (has_text(reply)) {
		buf_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
			   reply->text.length);
		buf_append(out, reply->text.data, reply->text.length);
		out->failed |= reply->text.failed;
		return;
	}
	if (!reply->body) {
		buf_printf(out, "\r\n");
		return;
	}

	size_t flags = JSON_COMPACT | reply->dump_flags;

	buf_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
		   json_dumpb(reply->body, NULL, 0, flags));
	json_text_append(out, reply->body, flags);
}

static void format_fault(struct buf *out, unsigned int status, const char *message, bool deprecated,
			 bool closing)
{
	AUTO_JSON json_t *body = json_pack("{so}", "fault_message", json_from_text(message));

	log_error("The API refused a request: %s", message);
	out->failed |= !body;
	format_reply(out, status, &(struct reply){ body, deprecated }, closing);
}

static void expect_request(struct connection *conn)
{
	buf_consume(&conn->input, conn->request.length);
	conn->request = (struct http_message){ .body_max = conn->server->body_max };
	conn->continued = false;
	timer_stop(&conn->deadline);
}

/* For faults after which the start of the next request cannot be found. */
static void refuse_and_close(struct connection *conn, const char *message)
{
	conn->closing = true;
	format_fault(&conn->output, 400, message, false, true);
	timer_stop(&conn->deadline);
}

static void send_reply(struct reply *reply, const struct error *failure)
{
	struct connection *conn = container_of(reply, struct connection, reply);

	metric_add(&api_counts.deprecated_http_api_calls, reply->deprecated);
	if (failure)
		format_fault(&conn->output, reply->is_too_large ? 413 : 400, failure->message,
			     reply->deprecated, conn->closing);
	else
		format_reply(&conn->output, reply->body || has_text(reply) ? 200 : 204, reply,
			     conn->closing);
	json_decref(reply->body);
	buf_free(&reply->text);
	*reply = (struct reply){ 0 };
	/* A reply that comes late finds the connection asleep. */
	if (!conn->watch.events)
		watch_set(&conn->watch, EPOLLOUT);
}

static bool awaits_reply(const struct connection *conn)
{
	return conn->reply.send;
}

static void serve_request(struct connection *conn)
{
	const struct http_message *request = &conn->request;

	/* The reply to HEAD has a body like any other, which the client will not read. */
	conn->closing = !request->keep_alive || text_equal(request->method, "HEAD");
	log_at(request->body_length ? LOG_INFO : LOG_DEBUG, "The API server received %s %s.",
	       request->method, request->path);
	conn->reply.send = send_reply;
	routes_serve(conn->server->monitor, request, &conn->reply);
	expect_request(conn);
}

/* Adds to the output, unless it needs more input. */
static void parse_input(struct connection *conn)
{
	struct http_message *request = &conn->request;
	struct error err;
	int result = http_parse(request, (char *)conn->input.data, &conn->input.length, &err);

	if (result < 0) {
		error_prefix(&err, "invalid HTTP request");
		refuse_and_close(conn, err.message);
	} else if (result > 0) {
		serve_request(conn);
	} else if (request->stage > HTTP_HEADERS && request->expects_continue && !conn->continued) {
		conn->continued = true;
		format_reply(&conn->output, 100, &(struct reply){ 0 }, false);
	}
}

/* This and receive() are false if the connection is finished. */
static bool send_output(struct connection *conn)
{
	if (conn->output.failed)
		return false;

	ssize_t sent = send(conn->watch.fd, conn->output.data, conn->output.length, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN;
	buf_consume(&conn->output, (size_t)sent);
	if (conn->output.length)
		return true;
	buf_free(&conn->output);
	timer_stop(&conn->deadline);
	/* Closing outright would fail the writes of a client that has yet to read the reply. */
	if (conn->closing)
		shutdown(conn->watch.fd, SHUT_WR);
	return true;
}

static bool receive(struct connection *conn)
{
	void *room = buf_reserve(&conn->input, READ_SIZE);

	if (!room)
		return false;

	ssize_t count = read(conn->watch.fd, room, READ_SIZE);

	if (count < 0)
		return errno == EAGAIN;
	if (conn->closing || (!count && !conn->input.length))
		return count > 0;
	if (!count)
		refuse_and_close(conn, "the connection was closed before the request was complete");
	conn->input.length += (size_t)count;
	return true;
}

/* Serves the requests that are whole, for as long as the client takes the replies. */
static bool serve(struct connection *conn)
{
	do {
		if (!conn->output.length && !conn->closing && conn->input.length)
			parse_input(conn);
		if (!conn->output.length && !conn->output.failed)
			return true;
		if (!send_output(conn))
			return false;
	} while (!conn->output.length);
	return true;
}

static void drop_connection(struct connection *conn)
{
	if (conn->input.failed || conn->output.failed)
		log_error("The API has dropped a connection: out of memory");
	watch_stop(&conn->watch);
	timer_stop(&conn->deadline);
	close(conn->watch.fd);
	buf_free(&conn->input);
	buf_free(&conn->output);
	conn->server->connection_count--;
	free(conn);
}

static timer_handler connection_stalled;

static void serve_and_wait(struct connection *conn)
{
	if (!serve(conn)) {
		drop_connection(conn);
		return;
	}
	if (!conn->input.length || conn->closing)
		buf_free(&conn->input);
	if (awaits_reply(conn)) {
		watch_set(&conn->watch, 0);
		return;
	}
	watch_set(&conn->watch, conn->output.length ? EPOLLOUT : EPOLLIN);
	if (!conn->input.length && !conn->output.length && !conn->closing)
		timer_stop(&conn->deadline);
	else if (!conn->deadline.loop)
		timer_start(&conn->deadline, conn->watch.loop, SERVER_STALL_S * 1000,
			    connection_stalled);
}

static void connection_stalled(struct timer *deadline)
{
	struct connection *conn = container_of(deadline, struct connection, deadline);
	struct pollfd awaited = { conn->watch.fd, conn->output.length ? POLLOUT : POLLIN };
	char message[80];

	/* If the client has done its part, it is the loop that was held up. */
	if (!conn->closing && ppoll(&awaited, 1, &(struct timespec){ 0 }, NULL) > 0)
		return;
	if (conn->output.length || conn->closing) {
		drop_connection(conn);
		return;
	}
	text_format(message, sizeof(message), "the request timed out: not complete after %d s",
		    SERVER_STALL_S);
	refuse_and_close(conn, message);
	serve_and_wait(conn);
}

static void connection_ready(struct watch *watch, uint32_t events)
{
	struct connection *conn = container_of(watch, struct connection, watch);

	if (conn->output.length || receive(conn))
		serve_and_wait(conn);
	else
		drop_connection(conn);
}

static bool add_connection(struct server *server, int fd)
{
	AUTO_FREE struct connection *conn = calloc(1, sizeof(*conn));

	if (!conn ||
	    watch_start(&conn->watch, &server->monitor->loop, fd, EPOLLIN, connection_ready) < 0)
		return false;
	conn->server = server;
	server->connection_count++;
	expect_request(take_pointer(&conn));
	return true;
}

static void turn_away(int fd, const char *why)
{
	AUTO_BUF struct buf out = { 0 };

	format_fault(&out, 503, why, false, true);
	send(fd, out.data, out.length, MSG_NOSIGNAL);
	close(fd);
}

static void accept_client(struct listener *listener)
{
	struct server *server = container_of(listener, struct server, listener);
	int fd = listener_accept(listener, SOCK_NONBLOCK);

	if (fd >= 0) {
		if (server->connection_count == SERVER_CONNECTIONS_MAX)
			turn_away(fd, "Too many open connections");
		else if (!add_connection(server, fd))
			turn_away(fd, strerror(errno));
	} else if (errno != EAGAIN) {
		log_warn("The API cannot accept a connection: %m");
	}
}

/*
 * A socket can be seen after bind(), but refuses connections until listen(), and some clients take
 * the first for the second. So it gets its name only afterwards, wherever a hard link can do that.
 */
static int listen_then_appear(const char *path)
{
	char draft[PATH_MAX];
	AUTO_CLOSE int fd = -1;

	if (*path && text_format(draft, sizeof(draft), "%s~", path))
		fd = unix_listen(draft);
	if (fd < 0)
		return unix_listen(path);

	bool linked = linkat(AT_FDCWD, draft, AT_FDCWD, path, 0) == 0;

	unlink(draft);
	return linked ? take_fd(&fd) : unix_listen(path);
}

int server_listen(struct server *server, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = listen_then_appear(path);

	if (fd < 0 && errno == EADDRINUSE)
		return error_set(err, "cannot create the API socket %s: it exists already", path);
	if (fd < 0 ||
	    listener_start(&server->listener, &server->monitor->loop, fd, accept_client) < 0)
		return error_errno(err, "cannot create the API socket %s", path);
	take_fd(&fd);
	return 0;
}
