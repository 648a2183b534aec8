/*
 * The gateway's connections and its allow-list, and its reports as the keeper reads them. The input
 * plays the guest, the resolver and the servers: nothing is looked up, and nothing is dialled.
 */
#include "base/pump.h"
#include "guest/egress/protocol.h"
#include "sandbox/gateway/connection.h"
#include "sandbox/gateway/resolver.h"
#include "tests/fuzz/fuzz.h"

static struct loop loop;
static struct connections connections;
static struct policy next_policy;
static int peers[4]; /* two of the guest's, and the last two servers */
static struct lookup answer;
static int connect_error;

static int open_pair(int *far_end)
{
	int ends[2];

	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	close_fd(far_end);
	*far_end = ends[0];
	return ends[1];
}

void resolver_look_up(struct lookup *lookup, const char *name, lookup_handler *handler)
{
	*lookup = answer;
	handler(lookup);
}

STAND_IN(int, socket, int domain, int type, int protocol)
{
	close_fd(&peers[3]);
	peers[3] = take_fd(&peers[2]);
	return open_pair(&peers[2]);
}

STAND_IN(int, connect, int fd, const union ip_socket_address *to, socklen_t length)
{
	struct in6_addr address =
		to->any.sa_family == AF_INET ? ip_from_v4(&to->v4.sin_addr) : to->v6.sin6_addr;

	ck_assert(policy_allows_resolved(&connections.policy, &address, ntohs(to->v4.sin_port)));
	errno = connect_error;
	return errno ? -1 : 0;
}

static bool read_report(struct frame frame)
{
	struct gateway_report report;
	char hint[GATEWAY_HINT_SIZE];

	if (!gateway_report_parse(&report, &frame))
		return false;
	if (gateway_report_hint(&report, "box", hint))
		assert_printable(hint);
	return true;
}

static void pass_report(const struct gateway_report *report)
{
	struct channel channel = { 0 };
	struct frame frame;

	gateway_report_send(&channel, report);
	channel.in = channel.out;
	ck_assert(channel_peek(&channel, &frame) && read_report(frame));
	buf_free(&channel.in);
}

static void forge_report(struct input step)
{
	AUTO_FREE uint8_t *exact = input_copy(step);

	read_report((struct frame){ GATEWAY_REPORT, step.left, exact });
}

static void change_policy(struct input step)
{
	AUTO_FREE char *rule = input_text(step);

	if (*rule)
		succeeds(policy_add(&next_policy, rule, &err));
	else
		connections_apply(&connections, &next_policy);
}

static void change_world(struct input step)
{
	connect_error = take_u8(&step);
	answer.count = MIN(step.left / sizeof(answer.addresses[0]), LOOKUP_ADDRESSES_MAX);
	memcpy(answer.addresses, step.data, answer.count * sizeof(answer.addresses[0]));
}

static void dial(struct input step)
{
	int *guest = &peers[take_u8(&step) % 2];
	struct egress_request request = { 0 };

	connections_add(&connections, open_pair(guest));
	memcpy(&request, step.data, MIN(step.left, sizeof(request)));
	send(*guest, &request, step.left ? sizeof(request) : 1, 0);
}

static void use_peer(struct input step)
{
	static uint8_t bulk[256 * KIB];
	int *peer = take_choice(&step, peers);

	switch (take_u8(&step) % 5) {
	case 0:
		send(*peer, step.data, step.left, 0);
		break;
	case 1:
		send(*peer, memset(bulk, 0, sizeof(bulk)), take_u8(&step) * KIB, 0);
		break;
	case 2:
		recv(*peer, bulk, take_u8(&step) * KIB, 0);
		break;
	case 3:
		shutdown(*peer, take_u8(&step) % 3);
		break;
	default:
		close_fd(peer);
	}
}

static void pass_time(struct input step)
{
	fuzz_pass_time(take_u16(&step));
}

static void (*const actions[])(struct input step) = {
	change_policy, change_world, dial, use_peer, pass_time, forge_report,
};

static void ignore_end(struct pump *pump)
{
}

/*
 * The pumps' pipes are opened as they are needed and then kept, and must not pass for an input's
 * leak. So they are all needed here, by pumps whose receivers have no room.
 */
__attribute__((constructor)) static void open_pipes(void)
{
	static const uint8_t filler[16 * KIB];
	struct stalled {
		struct pump pump;
		int sender, receiver;
	} all[PUMP_PIPES_MAX];

	assert_ok(loop_init(&loop, &err));
	ARRAY_FOR_EACH(it, all) {
		it->sender = it->receiver = -1;

		int client_fd = open_pair(&it->sender), server_fd = open_pair(&it->receiver);

		while (send(server_fd, filler, sizeof(filler), 0) > 0)
			;
		ck_assert(send(it->sender, filler, 1, 0) == 1);
		ck_assert(pump_start(&it->pump, &loop, client_fd, server_fd, NULL, ignore_end) ==
			  0);
	}
	fuzz_settle(&loop);
	ARRAY_FOR_EACH(it, all) {
		pump_cut(&it->pump);
		close(it->sender);
		close(it->receiver);
	}
}

void fuzz_one(struct input in)
{
	struct input step;

	connections = (struct connections){ .loop = &loop, .report = pass_report };
	answer.count = 0;
	connect_error = 0;
	memset(peers, -1, sizeof(peers));
	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);

		action(step);
		fuzz_settle(&loop);
	}
	connections_abandon(&connections);
	ARRAY_FOR_EACH(peer, peers)
		close_fd(peer);
	fuzz_settle(&loop);
	ck_assert_msg(!connections.count, "a connection has outlived both its ends");
	policy_free(&connections.policy);
	policy_free(&next_policy);
}
