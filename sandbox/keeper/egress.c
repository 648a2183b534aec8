#include "sandbox/keeper/egress.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/text.h"
#include "guest/egress/protocol.h"
#include "sandbox/audit/lifecycle.h"
#include "sandbox/audit/services.h"
#include "sandbox/gateway/messages.h"
#include "sandbox/guest_text.h"
#include "sandbox/keeper/clients.h"
#include "sandbox/keeper/starter.h"
#include "sandbox/network.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* A gateway that takes longer to obey is killed, which cuts all its connections. */
#define PATIENCE_MS 10000
/* From a signal that interrupts the keeper. A sound gateway still gets to make its last reports. */
#define HURRIED_PATIENCE_MS 3000

static struct {
	struct keeper *keeper;
	struct watch listener; /* it has no events while a gateway runs */

	/* The channel has its own loop, so that the keeper can wait for it and nothing else. */
	struct loop loop;
	struct watch loop_watch;
	struct channel channel;
	struct timer patience, hurried_patience;
	pid_t pid;
	unsigned int lists_unconfirmed;
} egress;

/* Every connection and every denial passes through here. */
static void take_report(const struct gateway_report *report)
{
	const struct keeper *keeper = egress.keeper;
	char hint[GATEWAY_HINT_SIZE];

	audit_connection(&egress.keeper->trail, report);
	if (gateway_report_hint(report, keeper->is_transient ? NULL : keeper->sandbox->name, hint))
		clients_hint(egress.keeper, hint);
}

static bool take_frame(const struct frame *frame)
{
	struct gateway_report report;
	char text[GATEWAY_HINT_SIZE];

	if (frame->type == GATEWAY_APPLIED && egress.lists_unconfirmed)
		egress.lists_unconfirmed--;
	else if (frame->type == GATEWAY_FAILED)
		clients_hint(egress.keeper,
			     guest_text(text, sizeof(text), frame->payload, frame->length));
	else if (gateway_report_parse(&report, frame))
		take_report(&report);
	else
		return false;
	return true;
}

/* Those who wait would otherwise have one gateway after another started for them. */
static void turn_callers_away(const char *why)
{
	static const uint8_t verdict = EGRESS_UNREACHABLE;

	clients_hint(egress.keeper, why);
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(egress.listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0)
			return;
		send(fd, &verdict, sizeof(verdict), 0);
		close(fd);
	}
}

/* One that has closed its socket by exiting already has its exit code. */
static void end_gateway(void)
{
	int fd = egress.channel.watch.fd, status = 0;
	char why[64];

	channel_stop(&egress.channel);
	close(fd);
	starter_kill(egress.pid);
	waitpid(egress.pid, &status, 0);
	egress.pid = 0;
	egress.lists_unconfirmed = 0;
	watch_set(&egress.listener, EPOLLIN);
	if (!status)
		return;
	text_format(why, sizeof(why), "the sandbox's gateway ended with %s %d",
		    WIFEXITED(status) ? "code" : "signal",
		    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
	audit_gateway_failure(&egress.keeper->trail, why);
	turn_callers_away(why);
}

static void hear_gateway(struct channel *channel)
{
	struct frame frame;
	bool is_sane = true;

	for (; is_sane && channel_peek(channel, &frame); channel_take(channel))
		is_sane = take_frame(&frame);
	if (!is_sane || channel->in_ended)
		end_gateway();
}

static void send_list(void)
{
	const json_t *rules = json_object_get(sandbox_spec(egress.keeper->sandbox), "allow");

	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i);

		channel_send(&egress.channel, GATEWAY_RULE, json_string_value(rule),
			     json_string_length(rule));
	}
	channel_send(&egress.channel, GATEWAY_APPLY, NULL, 0);
	egress.lists_unconfirmed++;
}

static int spawn(int gateways_end, struct error *err)
{
	pid_t pid =
		starter_order(STARTER_GATEWAY, !!egress.keeper->machine.monitor.jail.uid,
			      (struct child_streams){ gateways_end, egress.listener.fd, -1 }, err);

	if (pid < 0)
		return -1;
	egress.pid = pid;
	return 0;
}

static int start_gateway(struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot make a socket for the gateway");

	AUTO_CLOSE int own_end = ends[0];
	AUTO_CLOSE int gateways_end = ends[1];

	if (channel_start(&egress.channel, &egress.loop, own_end, hear_gateway) < 0)
		return error_errno(err, "cannot watch the gateway");
	if (spawn(gateways_end, err) < 0) {
		channel_stop(&egress.channel);
		return -1;
	}
	take_fd(&own_end);
	send_list();
	return 0;
}

static void on_dial(struct watch *watch, uint32_t events)
{
	struct error err;

	if (start_gateway(&err) < 0)
		turn_callers_away(err.message);
	else
		watch_set(watch, 0);
}

static void run_own_loop(struct watch *watch, uint32_t events)
{
	loop_run_once(&egress.loop, 0);
}

static void lose_patience(struct timer *timer)
{
	if (egress.pid)
		end_gateway();
}

/* The signal is left pending, for the keeper's own loop. */
static void hurry(struct watch *watch, uint32_t events)
{
	watch_stop(watch);
	timer_start(&egress.hurried_patience, &egress.loop, HURRIED_PATIENCE_MS, lose_patience);
}

static void wait_for_gateway(bool until_it_ends)
{
	const struct keeper *keeper = egress.keeper;
	struct watch interrupts = { 0 };

	if (!egress.pid)
		return;
	timer_start(&egress.patience, &egress.loop, PATIENCE_MS, lose_patience);
	if (sigismember(&keeper->interrupts, keeper->ending_signal) > 0 ||
	    watch_start(&interrupts, &egress.loop, keeper->machine.monitor.interrupt_fd, EPOLLIN,
			hurry) < 0)
		hurry(&interrupts, 0);
	while (egress.pid && (until_it_ends || egress.lists_unconfirmed))
		loop_run_once(&egress.loop, -1);
	watch_stop(&interrupts);
	timer_stop(&egress.patience);
	timer_stop(&egress.hurried_patience);
}

int egress_start(struct keeper *keeper, struct error *err)
{
	char name[32];

	if (!egress.keeper && loop_init(&egress.loop, err) < 0)
		return -1;
	if (!egress.keeper && watch_start(&egress.loop_watch, &keeper->loop, egress.loop.epoll_fd,
					  EPOLLIN, run_own_loop) < 0)
		return error_errno(err, "cannot watch the gateway");
	egress.keeper = keeper;
	text_format(name, sizeof(name), MACHINE_VSOCK_SOCKET "_%d", EGRESS_VSOCK_PORT);

	AUTO_CLOSE int fd = jail_listen(&keeper->machine.monitor.jail, name);

	if (fd < 0 || watch_start(&egress.listener, &keeper->loop, fd, EPOLLIN, on_dial) < 0)
		return error_errno(err, "cannot listen for the guest's connections");
	take_fd(&fd);
	return 0;
}

/* The gateway reports the connections that are still open as it leaves. */
void egress_stop(struct keeper *keeper)
{
	if (!egress.listener.loop)
		return;
	if (egress.pid)
		shutdown(egress.channel.watch.fd, SHUT_WR);
	wait_for_gateway(true);
	watch_stop(&egress.listener);
	close_fd(&egress.listener.fd);
}

int egress_change_policy(struct keeper *keeper, struct request *request, struct error *err)
{
	if (network_change(sandbox_spec(keeper->sandbox), request->message, err) < 0)
		return -1;
	audit_policy(&keeper->trail.log, keeper->sandbox);
	if (egress.pid)
		send_list();
	wait_for_gateway(false);
	if (entry_write(keeper->sandbox, err) < 0)
		return error_prefix(err, "the new list holds only until the sandbox stops");
	return 0;
}
