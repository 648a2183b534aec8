/*
 * hutch-gateway: a sandbox's one way out. Its keeper starts it when the guest first dials. Standard
 * input is a socket to the keeper, and standard output the one that the guest dials. It leaves when
 * the keeper stops writing, or when it has long been idle, so that the next one reads the host's
 * DNS settings afresh.
 */
#include <err.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/listener.h"
#include "base/options.h"
#include "base/pump.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/gateway/connection.h"
#include "sandbox/gateway/resolver.h"

#define KEEPER_FD STDIN_FILENO
#define LISTENER_FD STDOUT_FILENO

#define DESCRIPTORS_MAX (2 * (GATEWAY_CONNECTIONS_MAX + PUMP_PIPES_MAX) + 24)
/* With more reports than this unread, no connection is accepted. None is ever dropped. */
#define UNREAD_MAX (64 * KIB)

struct settings {
	uint64_t uid, gid;
	uint64_t idle_ms;
};

static const struct option_spec options[] = {
	{ "uid", "N", option_u64, offsetof(struct settings, uid) },
	{ "gid", "N", option_u64, offsetof(struct settings, gid) },
	{ "idle", "MS", option_u64, offsetof(struct settings, idle_ms) },
	{ 0 },
};

static struct {
	struct settings settings;
	struct loop loop;
	struct channel keeper;
	struct listener listener;
	struct timer idle;
	struct policy next_policy;
	bool serving;
	bool leaving;
	struct connections connections;
} gateway = { .settings.idle_ms = 30000 };

static void leave(void)
{
	gateway.leaving = true;
	loop_quit(&gateway.loop);
}

static _Noreturn void fail(struct error *err)
{
	error_format(err, ERROR_AS_PREFIX, "the sandbox's gateway has failed");
	channel_send(&gateway.keeper, GATEWAY_FAILED, err->message, strlen(err->message));
	channel_flush(&gateway.keeper);
	exit(EXIT_FAILURE);
}

static void on_idle(struct timer *timer)
{
	if (!gateway.connections.count)
		leave();
}

static void pace(void)
{
	bool ready = gateway.serving && !gateway.leaving && gateway.keeper.out.length < UNREAD_MAX;

	listener_hold(&gateway.listener, !ready);
	timer_start(&gateway.idle, &gateway.loop, gateway.settings.idle_ms, on_idle);
}

static void send_report(const struct gateway_report *report)
{
	gateway_report_send(&gateway.keeper, report);
	channel_flush(&gateway.keeper);
	pace();
}

static void accept_guest(struct listener *listener)
{
	int fd = listener_accept(listener, SOCK_NONBLOCK);

	if (fd >= 0)
		connections_add(&gateway.connections, fd);
	pace();
}

static int obey(const struct frame *frame, struct error *err)
{
	char rule[RULE_TEXT_SIZE];

	switch (frame->type) {
	case GATEWAY_RULE:
		if (!text_format(rule, sizeof(rule), "%.*s", (int)frame->length, frame->payload))
			return error_set(err, "a rule is too long");
		return policy_add(&gateway.next_policy, rule, err);
	case GATEWAY_APPLY:
		connections_apply(&gateway.connections, &gateway.next_policy);
		channel_send(&gateway.keeper, GATEWAY_APPLIED, NULL, 0);
		gateway.serving = true;
		return 0;
	default:
		return error_set(err, "there is no frame of type %u", frame->type);
	}
}

static void on_keeper(struct channel *keeper)
{
	struct frame frame;
	struct error err;

	for (; channel_peek(keeper, &frame); channel_take(keeper))
		if (obey(&frame, &err) < 0)
			fail(&err);
	if (keeper->in_ended)
		leave();
	pace();
}

/* It stays in the host's network, which is what it is for. */
static int confine(const struct settings *settings, struct error *err)
{
	static const struct confine_bind hosts = { "/etc/hosts", "/etc/hosts", true };
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max = MIN(files.rlim_max, DESCRIPTORS_MAX);
	setrlimit(RLIMIT_NOFILE, &files);
	umask(022);

	if (!settings->uid && confine_user_namespace(geteuid(), getegid(), err) < 0)
		return -1;
	if (confine_namespaces("gateway", false, err) < 0 ||
	    confine_empty_root(&hosts, access(hosts.host, R_OK) == 0, err) < 0)
		return -1;
	if (settings->uid && confine_user((uid_t)settings->uid, (gid_t)settings->gid, err) < 0)
		return -1;
	if (confine_capabilities(err) < 0)
		return -1;
	return confine_thread(CONFINE_GATEWAY, err);
}

static bool is_socket(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
}

static int hear_keeper(int argc, char **argv, struct error *err)
{
	if (!is_socket(KEEPER_FD) || !is_socket(LISTENER_FD))
		return error_set(err, "this program is for hutch to start");
	signal(SIGPIPE, SIG_IGN);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	if (options_parse(options, argc, argv, &gateway.settings, err) < 0 ||
	    loop_init(&gateway.loop, err) < 0)
		return -1;
	if (channel_start(&gateway.keeper, &gateway.loop, KEEPER_FD, on_keeper) < 0)
		return error_errno(err, "cannot watch the keeper");
	return 0;
}

static int prepare(struct error *err)
{
	struct loop *loop = &gateway.loop;

	gateway.connections = (struct connections){ .loop = loop, .report = send_report };
	if (fd_set_nonblocking(LISTENER_FD) < 0 ||
	    listener_start(&gateway.listener, loop, LISTENER_FD, accept_guest) < 0)
		return error_errno(err, "cannot watch for the guest");
	listener_hold(&gateway.listener, true);
	return resolver_init(loop, err) < 0 ? -1 : confine(&gateway.settings, err);
}

int main(int argc, char **argv)
{
	struct error err;

	if (hear_keeper(argc, argv, &err) < 0)
		errx(EXIT_FAILURE, "%s", err.message);
	if (prepare(&err) < 0)
		fail(&err);
	loop_run(&gateway.loop);

	connections_abandon(&gateway.connections);
	while (!channel_is_idle(&gateway.keeper))
		loop_run_once(&gateway.loop, -1);
	return EXIT_SUCCESS;
}
