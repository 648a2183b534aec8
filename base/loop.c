#include "base/loop.h"

#include <limits.h>
#include <sys/eventfd.h>

#include "base/checked.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fd.h"

static _Thread_local struct loop *running_here;

int loop_init(struct loop *loop, struct error *err)
{
	*loop = (struct loop){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (loop->epoll_fd < 0)
		return error_errno(err, "cannot create an event loop");
	TAILQ_INIT(&loop->timers);
	return 0;
}

void loop_destroy(struct loop *loop)
{
	loop_unshare(loop);
	close_fd(&loop->epoll_fd);
}

static int update_epoll(struct watch *watch, int operation)
{
	/* A hang-up cannot be masked, but it can be limited to one report, which is skipped. */
	struct epoll_event event = { .events = watch->events ?: EPOLLONESHOT, .data.ptr = watch };

	return epoll_ctl(watch->loop->epoll_fd, operation, watch->fd, &event);
}

int watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events,
		watch_handler *handler)
{
	*watch = (struct watch){ .loop = loop, .handler = handler, .fd = fd, .events = events };
	if (update_epoll(watch, EPOLL_CTL_ADD) == 0)
		return 0;
	watch->loop = NULL;
	return -1;
}

void watch_set(struct watch *watch, uint32_t events)
{
	if (!watch->loop || watch->events == events)
		return;
	watch->events = events;
	update_epoll(watch, EPOLL_CTL_MOD);
}

void watch_stop(struct watch *watch)
{
	struct loop *loop = watch->loop;

	if (!loop)
		return;
	update_epoll(watch, EPOLL_CTL_DEL);
	watch->loop = NULL;
	for (int i = 0; i < loop->batch_length; i++)
		if (loop->batch[i].data.ptr == watch)
			loop->batch[i].data.ptr = NULL;
}

void timer_start(struct timer *timer, struct loop *loop, uint64_t delay_ms, timer_handler *handler)
{
	uint64_t deadline_ns;

	if (!checked_mul(delay_ms, NS_PER_MS, &deadline_ns) ||
	    !checked_add(deadline_ns, clock_ns(CLOCK_MONOTONIC), &deadline_ns))
		deadline_ns = UINT64_MAX;
	timer_stop(timer);
	*timer = (struct timer){ .loop = loop, .handler = handler, .deadline_ns = deadline_ns };

	/* A new timer is usually the last to expire, so the search starts from the end. */
	struct timer *earlier = TAILQ_LAST(&loop->timers, timer_list);

	while (earlier && earlier->deadline_ns > deadline_ns)
		earlier = TAILQ_PREV(earlier, timer_list, link);
	if (earlier)
		TAILQ_INSERT_AFTER(&loop->timers, earlier, timer, link);
	else
		TAILQ_INSERT_HEAD(&loop->timers, timer, link);
}

void timer_stop(struct timer *timer)
{
	if (timer->loop)
		TAILQ_REMOVE(&timer->loop->timers, timer, link);
	timer->loop = NULL;
}

static int time_to_wait_ms(struct loop *loop, int limit_ms)
{
	struct timer *first = TAILQ_FIRST(&loop->timers);

	if (!first)
		return limit_ms;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t wait_ms = div_round_up(MAX(first->deadline_ns, now_ns) - now_ns, NS_PER_MS);

	return (int)MIN(wait_ms, (uint64_t)(limit_ms < 0 ? INT_MAX : limit_ms));
}

static bool run_timers(struct loop *loop)
{
	uint64_t now_ns = TAILQ_EMPTY(&loop->timers) ? 0 : clock_ns(CLOCK_MONOTONIC);
	struct timer *timer;
	bool ran = false;

	while ((timer = TAILQ_FIRST(&loop->timers)) && timer->deadline_ns < now_ns) {
		timer_stop(timer);
		timer->handler(timer);
		ran = true;
	}
	return ran;
}

bool loop_run_once(struct loop *loop, int timeout_ms)
{
	int count = epoll_wait(loop->epoll_fd, loop->batch, LOOP_BATCH,
			       time_to_wait_ms(loop, timeout_ms));

	loop->batch_length = MAX(count, 0);
	for (int i = 0; i < loop->batch_length; i++) {
		struct watch *watch = loop->batch[i].data.ptr;

		if (!watch || !watch->events)
			continue;

		/* An earlier handler of this batch may have narrowed the watch. */
		uint32_t events = loop->batch[i].events & (watch->events | EPOLLHUP | EPOLLERR);

		if (events)
			watch->handler(watch, events);
	}
	loop->batch_length = 0;
	return run_timers(loop) || count > 0;
}

void loop_quit(struct loop *loop)
{
	loop->done = true;
}

/* The doorbell blocks, so a paused loop sleeps in here from one call to the next. */
static void serve_calls(struct watch *doorbell, uint32_t events)
{
	struct loop *loop = doorbell->loop;

	do {
		if (!event_take(doorbell->fd))
			continue;
		loop->call(loop->call_arg);
		sem_post(&loop->call_done);
	} while (loop->paused && !loop->done);
}

void loop_run(struct loop *loop)
{
	running_here = loop;
	if (loop->paused)
		serve_calls(&loop->doorbell, EPOLLIN);
	while (!loop->done)
		loop_run_once(loop, -1);
	loop->done = false;
	running_here = NULL;
}

int loop_share(struct loop *loop, struct error *err)
{
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0 || watch_start(&loop->doorbell, loop, fd, EPOLLIN, serve_calls) < 0)
		return error_errno(err, "cannot create an event loop's doorbell");
	take_fd(&fd);
	pthread_mutex_init(&loop->caller_lock, NULL);
	sem_init(&loop->call_done, 0, 0);
	return 0;
}

void loop_unshare(struct loop *loop)
{
	if (!loop->doorbell.loop)
		return;
	watch_stop(&loop->doorbell);
	close_fd(&loop->doorbell.fd);
}

void loop_call(struct loop *loop, void (*function)(void *arg), void *arg)
{
	if (!loop->doorbell.loop || running_here == loop) {
		function(arg);
		return;
	}
	pthread_mutex_lock(&loop->caller_lock);
	loop->call = function;
	loop->call_arg = arg;
	event_signal(loop->doorbell.fd);
	while (sem_wait(&loop->call_done) < 0)
		;
	pthread_mutex_unlock(&loop->caller_lock);
}

static void pause_loop(void *loop)
{
	((struct loop *)loop)->paused = true;
}

static void resume_loop(void *loop)
{
	((struct loop *)loop)->paused = false;
}

void loop_set_paused(struct loop *loop, bool paused)
{
	loop_call(loop, paused ? pause_loop : resume_loop, loop);
}
