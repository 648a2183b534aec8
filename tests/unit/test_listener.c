#include <errno.h>
#include <sys/resource.h>
#include <sys/un.h>

#include "base/listener.h"
#include "tests/unit/unit.h"

static struct loop loop;
static struct listener listener;
static int accepted, failed;

static void take_client(struct listener *ready)
{
	if (listener_accept(ready, 0) >= 0) {
		accepted++;
	} else {
		ck_assert_int_eq(errno, EMFILE);
		failed++;
	}
}

static void start_with_a_client_waiting(void)
{
	struct sockaddr_un address = { AF_UNIX };
	socklen_t length = sizeof(address);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	int client = socket(AF_UNIX, SOCK_STREAM, 0);

	/* Without a path, the kernel chooses an abstract name. */
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof(address.sun_family)), 0);
	ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &length), 0);
	ck_assert_int_eq(listen(fd, 1), 0);
	ck_assert_int_eq(connect(client, (struct sockaddr *)&address, length), 0);
	assert_ok(loop_init(&loop, &err));
	ck_assert_int_eq(listener_start(&listener, &loop, fd, take_client), 0);
}

static void fail_to_accept(void)
{
	struct rlimit usual;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	loop_run_once(&loop, 0);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert_int_eq(failed, 1);
}

TEST(test_listener_rests_when_it_cannot_accept_and_loses_no_client)
{
	start_with_a_client_waiting();
	fail_to_accept();
	listener_hold(&listener, false);
	ck_assert_int_eq(listener.watch.events, 0);

	while (!accepted)
		loop_run_once(&loop, -1);
	ck_assert_int_eq(failed, 1);
}

TEST(test_listener_stays_held_when_its_rest_ends)
{
	start_with_a_client_waiting();
	fail_to_accept();
	listener_hold(&listener, true);
	while (listener.rest.loop)
		loop_run_once(&loop, -1);
	loop_run_once(&loop, 0);
	ck_assert_int_eq(accepted, 0);

	listener_hold(&listener, false);
	loop_run_once(&loop, 0);
	ck_assert_int_eq(accepted, 1);
}

TEST(test_listener_that_stops_while_it_rests_leaves_no_timer)
{
	start_with_a_client_waiting();
	fail_to_accept();
	listener_stop(&listener);
	ck_assert(TAILQ_EMPTY(&loop.timers));
}
