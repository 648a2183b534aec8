#include "sandbox/gateway/resolver.h"

/* Later versions prefer other names for the calls that Debian 12's has. */
#define CARES_NO_DEPRECATED
#include <ares.h>

#include "base/ip_address.h"

/* It keeps two for each name server. */
#define SOCKETS_MAX 32
#define FIRST_TIMEOUT_MS 2000
#define TRIES 3

static struct {
	struct loop *loop;
	ares_channel channel;
	struct watch sockets[SOCKETS_MAX];
	struct timer timeout;
} resolver;

static void process(int readable_fd, int writable_fd);

static void on_timeout(struct timer *timer)
{
	process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void set_timeout(void)
{
	struct timeval wait;

	if (ares_timeout(resolver.channel, NULL, &wait))
		timer_start(&resolver.timeout, resolver.loop,
			    wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1, on_timeout);
	else
		timer_stop(&resolver.timeout);
}

static void process(int readable_fd, int writable_fd)
{
	ares_process_fd(resolver.channel, readable_fd, writable_fd);
	set_timeout();
}

static void on_socket(struct watch *watch, uint32_t events)
{
	process(events & ~EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
		events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
}

/* A socket that cannot be watched is like a server that does not answer. */
static void watch_socket(void *data, ares_socket_t fd, int readable, int writable)
{
	uint32_t events = (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0);

	ARRAY_FOR_EACH(watch, resolver.sockets)
		if (watch->fd == fd)
			watch_stop(watch);
	ARRAY_FOR_EACH(watch, resolver.sockets)
		if (!events ||
		    (!watch->loop && !watch_start(watch, resolver.loop, fd, events, on_socket)))
			return;
}

int resolver_init(struct loop *loop, struct error *err)
{
	struct ares_options options = {
		.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
		.timeout = FIRST_TIMEOUT_MS,
		.tries = TRIES,
		.lookups = (char *)"fb",
		.sock_state_cb = watch_socket,
	};
	int status = ares_init_options(&resolver.channel, &options,
				       ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
					       ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS |
					       ARES_OPT_SOCK_STATE_CB);

	if (status != ARES_SUCCESS)
		return error_set(err, "cannot set up the resolver: %s", ares_strerror(status));
	resolver.loop = loop;
	return 0;
}

static void on_answer(void *arg, int status, int timeouts, struct ares_addrinfo *answer)
{
	struct lookup *lookup = arg;

	for (const struct ares_addrinfo_node *node = answer ? answer->nodes : NULL;
	     node && lookup->count < LOOKUP_ADDRESSES_MAX; node = node->ai_next) {
		const union ip_socket_address *found = (const void *)node->ai_addr;

		lookup->addresses[lookup->count++] = node->ai_family == AF_INET ?
							     ip_from_v4(&found->v4.sin_addr) :
							     found->v6.sin6_addr;
	}
	if (answer)
		ares_freeaddrinfo(answer);
	lookup->handler(lookup);
}

void resolver_look_up(struct lookup *lookup, const char *name, lookup_handler *handler)
{
	static const struct ares_addrinfo_hints hints = { .ai_socktype = SOCK_STREAM };

	*lookup = (struct lookup){ .handler = handler };
	ares_getaddrinfo(resolver.channel, name, NULL, &hints, on_answer, lookup);
	set_timeout();
}
