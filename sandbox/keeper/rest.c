#include "sandbox/keeper/rest.h"

#include <string.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "base/formats/http.h"
#include "base/formats/json_text.h"
#include "sandbox/guest_text.h"

#define REPLY_BODY_MAX (16 * KIB)
#define STATUS_CLASS_SUCCESS 2

static int send_request(int fd, const char *method, const char *path, const json_t *body,
			struct error *err)
{
	AUTO_FREE char *text = json_text_format(body, JSON_COMPACT);
	AUTO_BUF struct buf request = { 0 };

	if (text)
		buf_printf(&request,
			   "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
			   "Content-Length: %zu\r\n\r\n%s",
			   method, path, strlen(text), text);
	if (!text || request.failed)
		return error_set(err, "there is no memory for the request");
	/* A new socket has room for far more than any request. */
	if (send(fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
		return error_errno(err, "cannot send the request");
	return 0;
}

static int explain_refusal(const struct http_message *reply, struct error *err)
{
	json_auto_t *body = json_text_parse(reply->body, reply->body_length, 0, NULL);
	const char *fault = json_string_value(json_object_get(body, "fault_message"));
	char text[sizeof(err->message)];

	if (!body && errno == ENOMEM)
		return error_errno(err, "cannot read its refusal");
	if (!fault)
		return error_set(err, "the reply has status %u", reply->status);
	return error_set(err, "%s", guest_text(text, sizeof(text), fault, strlen(fault)));
}

static int receive_reply(struct monitor *monitor, int fd, struct error *err)
{
	struct http_message reply = { .is_response = true, .body_max = REPLY_BODY_MAX };
	char buffer[HTTP_HEAD_MAX + REPLY_BODY_MAX + HTTP_LINE_MAX];
	size_t length = 0;
	int whole = 0;

	while (!whole) {
		if (monitor_wait(monitor, fd, err) < 0)
			return -1;

		ssize_t count = read(fd, buffer + length, sizeof(buffer) - length);

		if (count <= 0) {
			error_format(err, ERROR_PLAIN, "the connection ended before the reply");
			err->code = ECONNRESET;
			return -1;
		}
		length += (size_t)count;
		whole = http_parse(&reply, buffer, &length, err);
	}
	if (whole < 0)
		return -1;
	return reply.status / 100 == STATUS_CLASS_SUCCESS ? 0 : explain_refusal(&reply, err);
}

/* A monitor that has only just started has no socket yet. */
static int connect_to_api(struct monitor *monitor, struct error *err)
{
	uint64_t pause_ns = 0;
	int fd;

	while ((fd = jail_connect(&monitor->jail, MONITOR_API_SOCKET)) < 0) {
		if (errno != ENOENT)
			return error_errno(err, "cannot connect to the monitor's API");
		if (monitor_back_off(monitor, &pause_ns, err) < 0)
			return -1;
	}
	return fd;
}

int rest_request(struct monitor *monitor, const char *method, const char *path, json_t *body,
		 struct error *err)
{
	json_auto_t *owned = body;
	AUTO_CLOSE int fd = connect_to_api(monitor, err);

	if (fd < 0)
		return -1;
	if (send_request(fd, method, path, owned, err) < 0 || receive_reply(monitor, fd, err) < 0)
		return error_prefix(err, "the monitor failed %s %s", method, path);
	return 0;
}
