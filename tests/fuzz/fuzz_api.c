/*
 * The API's server and the config file, on a monitor that finds no KVM and so never boots. The body
 * of a route that needs a running machine is still parsed before it is refused.
 */
#include <sys/socket.h>

#include "api/config.h"
#include "api/logger.h"
#include "api/server.h"
#include "base/unix_socket.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tap.h"

#define PATH "api.sock"

static struct monitor monitor;
static struct server server;
static int clients[2];

/* The log and the metrics belong to the process, and would outlast the input. */
STAND_IN(int, logger_update, const struct logger_config *config, struct error *error)
{
	return 0;
}

STAND_IN(int, file_open_sink, const char *path)
{
	errno = EACCES;
	return -1;
}

static void send_bytes(int *client, struct input step)
{
	if (*client < 0)
		*client = unix_connect(PATH, SOCK_NONBLOCK);
	send(*client, step.data, step.left, 0);
}

static void receive(int *client, struct input step)
{
	char sink[4 * KIB];

	while (recv(*client, sink, sizeof(sink), 0) > 0)
		;
}

/* A method and a path, a line end, and a body, whose length is filled in. */
static void send_request(int *client, struct input step)
{
	const uint8_t *end = memchr(step.data, '\n', step.left);
	struct input line = take_bytes(&step, end ? (size_t)(end - step.data) : step.left);
	AUTO_BUF struct buf request = { 0 };

	take_bytes(&step, 1);
	buf_append(&request, line.data, line.left);
	buf_printf(&request, " HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", step.left);
	buf_append(&request, step.data, step.left);
	receive(client, step);
	send_bytes(client, (struct input){ request.data, request.length });
}

static void leave(int *client, struct input step)
{
	if (step.left)
		shutdown(*client, SHUT_WR);
	else
		close_fd(client);
}

static void pass_time(int *client, struct input step)
{
	fuzz_pass_time(take_u16(&step));
}

static void write_file(int *client, struct input step)
{
	input_to_file(step, "file");
}

static void load_config(int *client, struct input step)
{
	input_to_file(step, "config");
	succeeds(config_load(&monitor, "config", &err));
}

static void send_crowd(int *client, struct input step)
{
	int crowd[SERVER_CONNECTIONS_MAX + 1];

	if (take_u16(&step) != UINT16_MAX) /* it is slow, so mutations should seldom keep it */
		return;
	ARRAY_FOR_EACH(fd, crowd) {
		*fd = unix_connect(PATH, SOCK_NONBLOCK);
		fuzz_settle(&monitor.loop);
	}
	ck_assert(server.connection_count <= SERVER_CONNECTIONS_MAX);
	ARRAY_FOR_EACH(fd, crowd)
		close_fd(fd);
}

static void (*const actions[])(int *client, struct input step) = {
	send_bytes, send_request, receive, leave, pass_time, write_file, load_config, send_crowd,
};

void fuzz_one(struct input in)
{
	struct input step;

	monitor = (struct monitor){ .id = "fuzz" };
	server = (struct server){ .monitor = &monitor, .body_max = 50 * KIB };
	memset(clients, -1, sizeof(clients));
	assert_ok(monitor_init(&monitor, &err));
	monitor.spec.mmds.store.size_max = KIB;
	assert_ok(server_listen(&server, PATH, &err));

	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);
		int *client = take_choice(&step, clients);

		action(client, step);
		fuzz_settle(&monitor.loop);
	}
	ARRAY_FOR_EACH(client, clients)
		close_fd(client);
	fuzz_settle(&monitor.loop);
	ck_assert_msg(!server.connection_count, "a connection has outlived its client");
	listener_stop(&server.listener);
	close(server.listener.watch.fd);
	spec_destroy(&monitor.spec);
	loop_destroy(&monitor.loop);
	close_fd(&tap_wire);
}
