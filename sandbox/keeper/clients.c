#include "sandbox/keeper/clients.h"

#include <string.h>
#include <sys/socket.h>

#include "base/crc32.h"
#include "sandbox/control.h"
#include "sandbox/keeper/requests.h"
#include "sandbox/record.h"

/* Few enough to leave room for a reply, in the socket of a client that is not reading. */
#define HINTS_MAX 10
/* Each command that runs is one, and vsock has room for half as many. */
#define CLIENTS_MAX 2048

struct client {
	struct keeper *keeper;
	struct watch watch;
	uint32_t hints[HINTS_MAX]; /* the checksums of those that it has had */
	unsigned int hint_count;
	LIST_ENTRY(client) link;
};

static void drop(struct client *client)
{
	int fd = client->watch.fd;

	watch_stop(&client->watch);
	close(fd);
	LIST_REMOVE(client, link);
	client->keeper->client_count--;
	free(client);
}

bool clients_reply(int fd, int result, const struct error *err, json_t *reply, int passed_fd)
{
	json_auto_t *failure = result >= 0 ?
				       NULL :
				       json_pack("{s:o, s:i}", "error",
						 record_any_text(err->message), "errno", err->code);

	return control_send(fd, result < 0 ? failure : reply, passed_fd) == 0 ||
	       (errno == ENOMEM && control_send_shortage(fd) == 0);
}

static void serve(struct watch *watch, uint32_t events)
{
	struct client *client = container_of(watch, struct client, watch);
	AUTO_CLOSE int received_fd = -1;
	json_auto_t *message = control_receive(watch->fd, &received_fd);

	if (!message && errno == ENOMEM && control_send_shortage(watch->fd) == 0)
		return;

	json_auto_t *reply = json_object();
	struct request request = { message, reply, .reply_fd = -1 };
	struct error err;
	int result = message ? request_serve(client->keeper, &request, &err) : 0;

	if (!message || !clients_reply(watch->fd, result, &err, reply, request.reply_fd))
		drop(client);
	close_fd(&request.reply_fd);
}

void clients_add(struct keeper *keeper, int fd)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client || watch_start(&client->watch, &keeper->loop, fd, EPOLLIN, serve) < 0) {
		control_send_shortage(fd);
		free(client);
		close(fd);
		return;
	}
	client->keeper = keeper;
	LIST_INSERT_HEAD(&keeper->clients, client, link);
	keeper->client_count++;
}

void clients_announce(struct keeper *keeper, json_t *event)
{
	struct client *client;

	LIST_FOREACH(client, &keeper->clients, link)
		(void)!control_send(client->watch.fd, event, -1);
	json_decref(event);
}

static bool is_new_hint(struct client *client, uint32_t checksum)
{
	for (unsigned int i = 0; i < client->hint_count; i++)
		if (client->hints[i] == checksum)
			return false;
	if (client->hint_count == HINTS_MAX)
		return false;
	client->hints[client->hint_count++] = checksum;
	return true;
}

static void send_hint(const struct client *client, const char *text)
{
	json_auto_t *event =
		json_pack("{s:s, s:o}", "event", "hint", "text", record_any_text(text));

	(void)!control_send(client->watch.fd, event, -1);
}

void clients_hint(struct keeper *keeper, const char *text)
{
	uint32_t checksum = crc32_update(0, text, strlen(text));
	struct client *client;

	LIST_FOREACH(client, &keeper->clients, link) {
		if (!is_new_hint(client, checksum))
			continue;
		send_hint(client, text);
		if (client->hint_count == HINTS_MAX)
			send_hint(client, "any further hints are left out");
	}
}

void clients_hint_at_disk_fault(struct keeper *keeper)
{
	struct console *console = &keeper->machine.monitor.console;

	if (console->disk_fault_is_news)
		clients_hint(keeper, console->disk_fault);
	console->disk_fault_is_news = false;
}

static void accept_client(struct listener *listener)
{
	struct keeper *keeper = container_of(listener, struct keeper, listener);
	AUTO_CLOSE int fd = listener_accept(listener, 0);
	struct error err;

	if (fd < 0)
		return;
	if (keeper->client_count < CLIENTS_MAX) {
		clients_add(keeper, take_fd(&fd));
		return;
	}
	error_format(&err, ERROR_PLAIN, "sandbox '%s' is serving its limit of %d commands",
		     keeper->sandbox->name, CLIENTS_MAX);
	clients_reply(fd, -1, &err, NULL, -1);
}

int clients_listen(struct keeper *keeper, struct error *err)
{
	AUTO_CLOSE int fd = control_listen(keeper->sandbox->fd);

	if (fd < 0 || listener_start(&keeper->listener, &keeper->loop, fd, accept_client) < 0)
		return error_errno(err, "cannot make a socket in %s", keeper->sandbox->path);
	take_fd(&fd);
	return 0;
}

void clients_stop_listening(struct keeper *keeper)
{
	int fd = keeper->listener.watch.fd;

	if (!keeper->listener.watch.loop)
		return;
	listener_stop(&keeper->listener);
	control_unlink(keeper->sandbox->fd);
	close(fd);
}
