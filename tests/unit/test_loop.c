#include <sys/socket.h>

#include "base/fd.h"
#include "base/loop.h"
#include "tests/unit/unit.h"

static struct loop loop;
static struct watch watches[2];
static struct timer timers[4];
static _Atomic int calls;
static char order[8];

static void count(struct watch *watch, uint32_t events)
{
	event_take(watch->fd);
	calls++;
}

static void stop_both(struct watch *watch, uint32_t events)
{
	watch_stop(&watches[0]);
	watch_stop(&watches[1]);
	calls++;
}

static void watch_signalled_event(struct watch *watch, watch_handler *handler)
{
	ck_assert_int_eq(watch_start(watch, &loop, event_open(), EPOLLIN, handler), 0);
	event_signal(watch->fd);
}

TEST(test_loop_skips_a_watch_that_an_earlier_handler_of_the_batch_stopped)
{
	assert_ok(loop_init(&loop, &err));
	ARRAY_FOR_EACH(watch, watches)
		watch_signalled_event(watch, stop_both);
	ck_assert(loop_run_once(&loop, 0));
	ck_assert_int_eq(calls, 1);
}

TEST(test_loop_idles_on_a_hang_up_that_nobody_listens_for)
{
	int pair[2];

	assert_ok(loop_init(&loop, &err));
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	ck_assert_int_eq(watch_start(watches, &loop, pair[0], 0, count), 0);
	close(pair[1]);
	loop_run_once(&loop, 0);
	ck_assert(!loop_run_once(&loop, 0));
	ck_assert_int_eq(calls, 0);

	watch_set(watches, EPOLLIN);
	ck_assert(loop_run_once(&loop, 0));
	ck_assert_int_eq(calls, 1);
}

static void note_timer(struct timer *timer)
{
	order[calls++] = (char)('0' + (timer - timers));
	if (timer == &timers[0])
		loop_quit(&loop);
}

TEST(test_loop_runs_timers_by_their_latest_deadline)
{
	assert_ok(loop_init(&loop, &err));
	timer_start(&timers[0], &loop, 0, note_timer);
	timer_start(&timers[1], &loop, 0, note_timer);
	timer_start(&timers[2], &loop, UINT64_MAX, note_timer);
	timer_start(&timers[3], &loop, 0, note_timer);
	timer_start(&timers[0], &loop, 20, note_timer);
	timer_stop(&timers[3]);
	loop_run(&loop);
	ck_assert_str_eq(order, "10");
}

static void *run_loop(void *unused)
{
	loop_run(&loop);
	return NULL;
}

static void note_thread(void *thread)
{
	*(pthread_t *)thread = pthread_self();
}

static void quit(void *unused)
{
	loop_quit(&loop);
}

TEST(test_loop_that_is_paused_serves_calls_on_its_thread_and_nothing_else)
{
	pthread_t owner, caller;

	assert_ok(loop_init(&loop, &err));
	watch_signalled_event(watches, count);
	loop_set_paused(&loop, true);
	assert_ok(loop_share(&loop, &err));
	ck_assert_int_eq(pthread_create(&owner, NULL, run_loop, NULL), 0);

	for (int i = 0; i < 10; i++)
		loop_call(&loop, note_thread, &caller);
	ck_assert(pthread_equal(caller, owner));
	ck_assert_int_eq(calls, 0);

	loop_set_paused(&loop, false);
	while (!calls)
		loop_call(&loop, note_thread, &caller);
	loop_call(&loop, quit, NULL);
	pthread_join(owner, NULL);

	loop_unshare(&loop);
	loop_call(&loop, note_thread, &caller);
	ck_assert(pthread_equal(caller, pthread_self()));
}
