#include "sandbox/keeper/mounts.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/formats/channel.h"
#include "base/text.h"
#include "base/text_list.h"
#include "sandbox/audit/services.h"
#include "sandbox/files/server.h"
#include "sandbox/guest_text.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/clients.h"
#include "sandbox/keeper/starter.h"
#include "sandbox/mounts.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* Each mount has a port of its own, from here up. */
#define FIRST_PORT 1100

/* All that the guest's programs can tell the user is an errno. */
static const char *const advice[] = {
	[FILES_REFUSED_HIDDEN] = "is a hidden name: --unhide would let the sandbox use it",
	[FILES_REFUSED_PROTECTED] = "is protected: --unprotect would let the sandbox change it",
	[FILES_REFUSED_LINKED] =
		"has other hard links: --unprotect would let the sandbox change it",
	[FILES_REFUSED_MOVE] =
		"cannot be moved or be a link: what is hidden or protected would change",
};

static struct server {
	struct keeper *keeper;
	const json_t *mount; /* in the spec */
	pid_t pid;	     /* 0 if the slot is free */
	int reports_fd;
	struct channel reports;
} servers[AGENT_MOUNTS_MAX];

/* Paths are the guest's, and may hold any byte but NUL. A rename or a link has a `new_path`. */
static void note_event(struct server *server, enum files_event event, const char *path,
		       const char *new_path)
{
	char shown[256], hint[512];

	audit_file(&server->keeper->trail, event, path, new_path);
	if (event >= ARRAY_SIZE(advice) || !advice[event])
		return;
	text_format(hint, sizeof(hint), "%s %s",
		    guest_text(shown, sizeof(shown), path, strlen(path)), advice[event]);
	clients_hint(server->keeper, hint);
}

static void take_report(struct server *server, const struct frame *frame)
{
	const char *top = record_text(server->mount, "guest"), *text = (const char *)frame->payload;
	size_t length = strnlen(text, frame->length);
	bool has_two = length < frame->length;
	char path[2 * PATH_MAX], new_path[2 * PATH_MAX];

	text_format(path, sizeof(path), "%s%s%.*s", top, length ? "/" : "", (int)length, text);
	if (has_two)
		text_format(new_path, sizeof(new_path), "%s/%.*s", top,
			    (int)(frame->length - length - 1), text + length + 1);
	note_event(server, frame->type, path, has_two ? new_path : NULL);
}

static void take_reports(struct channel *channel)
{
	for (struct frame frame; channel_peek(channel, &frame); channel_take(channel))
		take_report(container_of(channel, struct server, reports), &frame);
}

static int await_server(struct monitor *monitor, int status_fd, struct error *err)
{
	char message[sizeof(err->message)] = "";

	if (monitor_wait(monitor, status_fd, err) < 0)
		return -1;
	if (read(status_fd, message, sizeof(message) - 1) <= 0)
		return error_set(err, "its file server was killed, or has crashed");
	return message[0] ? error_set(err, "%s", message) : 0;
}

static int start_server(struct server *server, uint32_t index, struct error *err)
{
	struct monitor *monitor = &server->keeper->machine.monitor;
	int reports[2] = { -1, -1 }, status[2] = { -1, -1 };
	char name[32];

	text_format(name, sizeof(name), MACHINE_VSOCK_SOCKET "_%u", FIRST_PORT + index);

	AUTO_CLOSE int listener_fd = jail_listen(&monitor->jail, name);
	pid_t pid = -1;

	if (listener_fd >= 0 && pipe2(reports, O_CLOEXEC) == 0 && pipe2(status, O_CLOEXEC) == 0)
		pid = starter_order(STARTER_FILE_SERVER, index,
				    (struct child_streams){ listener_fd, reports[1], status[1] },
				    err);
	else
		error_format(err, ERROR_WITH_ERRNO, "cannot start a file server");

	AUTO_CLOSE int reports_fd = reports[0];
	AUTO_CLOSE int status_fd = status[0];

	close_fd(&reports[1]);
	close_fd(&status[1]);
	if (pid < 0)
		return -1;
	server->pid = pid;
	server->reports_fd = take_fd(&reports_fd);
	if (channel_start(&server->reports, monitor->background, server->reports_fd, take_reports) <
	    0)
		return error_errno(err, "cannot watch a file server");
	return await_server(monitor, status_fd, err);
}

/* An empty list is sent too: it takes away what a restored guest had mounted. */
int mounts_start(struct keeper *keeper, struct error *err)
{
	const json_t *mounts = json_object_get(sandbox_spec(keeper->sandbox), "mounts");
	AUTO_BUF struct buf list = { 0 };

	if (!mounts)
		return 0;
	monitor_set_timeout(&keeper->machine.monitor, keeper->machine.patience_ms);
	for (uint32_t i = 0; i < MIN(json_array_size(mounts), AGENT_MOUNTS_MAX); i++) {
		const json_t *mount = json_array_get(mounts, i);

		if (!record_text(mount, "host") || !record_text(mount, "guest"))
			return error_set(err, "the record of the sandbox's mounts is damaged");
		servers[i] = (struct server){ keeper, mount };
		if (start_server(&servers[i], i, err) < 0)
			return error_prefix(err, "cannot mount %s", record_text(mount, "host"));
		buf_append_le(&list, FIRST_PORT + i, FRAME_WORD);
		buf_append_le(&list, record_flag(mount, "read_only"), FRAME_WORD);
		text_list_add(&list, record_text(mount, "guest"));
	}
	return agent_call(&keeper->machine, AGENT_MOUNTS, &list, err);
}

void mounts_stop(struct keeper *keeper)
{
	ARRAY_FOR_EACH(server, servers) {
		if (!server->pid)
			continue;
		starter_kill(server->pid);
		waitpid(server->pid, NULL, 0);
		/* What it had reported is still in the pipe. */
		while (server->reports.watch.loop && !server->reports.in_ended)
			loop_run_once(server->reports.watch.loop, -1);
		channel_stop(&server->reports);
		close(server->reports_fd);
		server->pid = 0;
	}
}
