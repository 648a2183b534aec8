#include "base/listener.h"

#include <errno.h>

#define REST_MS 100

static void update(struct listener *listener)
{
	watch_set(&listener->watch, listener->held || listener->rest.loop ? 0 : EPOLLIN);
}

static void on_client(struct watch *watch, uint32_t events)
{
	struct listener *listener = container_of(watch, struct listener, watch);

	listener->handler(listener);
}

static void on_rested(struct timer *timer)
{
	update(container_of(timer, struct listener, rest));
}

int listener_start(struct listener *listener, struct loop *loop, int fd, listener_handler *handler)
{
	*listener = (struct listener){ .handler = handler };
	return watch_start(&listener->watch, loop, fd, EPOLLIN, on_client);
}

void listener_stop(struct listener *listener)
{
	watch_stop(&listener->watch);
	timer_stop(&listener->rest);
}

int listener_accept(struct listener *listener, int flags)
{
	return listener_accept_from(listener, flags, NULL, 0);
}

int listener_accept_from(struct listener *listener, int flags, void *peer, socklen_t peer_size)
{
	int fd = accept4(listener->watch.fd, (struct sockaddr *)peer, &peer_size,
			 flags | SOCK_CLOEXEC);
	int cause = errno;

	if (fd < 0 && cause != EAGAIN) {
		timer_start(&listener->rest, listener->watch.loop, REST_MS, on_rested);
		update(listener);
		errno = cause;
	}
	return fd;
}

void listener_hold(struct listener *listener, bool held)
{
	listener->held = held;
	update(listener);
}
