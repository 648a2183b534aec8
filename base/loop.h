/*
 * An event loop. One thread runs it, and owns whatever its handlers touch; other threads get at
 * that through loop_call(). Watches and timers are embedded in their owner, which a handler finds
 * with container_of(). All zeroes is a stopped watch or timer, and stopping one twice is harmless.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/error.h"

#define LOOP_BATCH 32

struct watch;
struct timer;

typedef void watch_handler(struct watch *watch, uint32_t events);
typedef void timer_handler(struct timer *timer);

struct watch {
	struct loop *loop; /* NULL while stopped */
	watch_handler *handler;
	int fd;
	uint32_t events;
};

struct timer {
	struct loop *loop; /* NULL while stopped */
	timer_handler *handler;
	uint64_t deadline_ns;
	TAILQ_ENTRY(timer) link;
};

struct loop {
	int epoll_fd;
	bool done;
	TAILQ_HEAD(timer_list, timer) timers; /* soonest first */
	struct epoll_event batch[LOOP_BATCH];
	int batch_length;

	/* Calls from other threads, once loop_share() has allowed them. */
	struct watch doorbell;
	bool paused;
	pthread_mutex_t caller_lock;
	sem_t call_done;
	void (*call)(void *arg);
	void *call_arg;
};

MUST_CHECK int loop_init(struct loop *loop, struct error *err);
void loop_destroy(struct loop *loop);

/* Runs handlers until one of them calls loop_quit(). */
void loop_run(struct loop *loop);
void loop_quit(struct loop *loop);
/* Waits up to `timeout_ms` (-1: for ever), and runs what is ready. False if nothing was. */
bool loop_run_once(struct loop *loop, int timeout_ms);

/* Declares that another thread will call loop_run(), and is the owner from here on. */
MUST_CHECK int loop_share(struct loop *loop, struct error *err);
/* Takes the loop back from a thread that has ended or never started. */
void loop_unshare(struct loop *loop);
/* Runs a function as the loop's owner, between handlers, and waits for it. Any thread may. */
void loop_call(struct loop *loop, void (*function)(void *arg), void *arg);
/* A paused loop runs no handler, but still serves loop_call(). It must be shared before it runs. */
void loop_set_paused(struct loop *loop, bool paused);

/*
 * For EPOLLIN, EPOLLOUT and EPOLLRDHUP, level-triggered unless with EPOLLET; the handler is also
 * told of EPOLLHUP and EPOLLERR. Fails with errno, which is EPERM for a regular file. The caller
 * keeps the descriptor.
 */
MUST_CHECK int watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events,
			   watch_handler *handler);
/* With no events the handler does not run, not even on a hang-up. Cheap when nothing changes. */
void watch_set(struct watch *watch, uint32_t events);
/* Call it before closing the descriptor. Any handler may stop, and then free, any watch. */
void watch_stop(struct watch *watch);

/* Runs the handler once, after the delay. Starting a running timer moves its deadline. */
void timer_start(struct timer *timer, struct loop *loop, uint64_t delay_ms, timer_handler *handler);
void timer_stop(struct timer *timer);
