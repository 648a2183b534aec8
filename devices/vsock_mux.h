/*
 * Many connections over one pair of queues. The multiplexer makes them, finds the one that a packet
 * is for, times out their handshakes, and gives them the guest's receive buffers in turn.
 */
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include "base/listener.h"
#include "devices/vsock_packet.h"

#define VSOCK_CONNECTIONS_MAX 1023
#define VSOCK_REFUSALS_MAX 1024
#define VSOCK_BUCKETS 128

struct vsock_slot;

struct vsock_mux {
	struct loop *loop;
	char path[MEMBER_SIZE(struct sockaddr_un, sun_path)];
	struct stat file; /* that was made at the path */
	int listen_fd;
	struct listener listener;
	struct timer tick;
	uint32_t ports_given; /* to connections that the host began */

	struct vsock_counts counts;

	struct vsock_pool *pool;
	unsigned int slots_touched;
	LIST_HEAD(vsock_slot_list, vsock_slot) buckets[VSOCK_BUCKETS];
	TAILQ_HEAD(, vsock_slot) turns;

	bool held; /* nothing is sent to the guest while this is set */
	struct virtq_stock rx;

	/* Connections that only the guest believes in, each owed RST. There is room for a save. */
	unsigned int refusal_count;
	unsigned int saved_count;
	struct vsock_ports refusals[VSOCK_REFUSALS_MAX + VSOCK_CONNECTIONS_MAX];
};

/* `mux` must be zeroed. It listens at `path`, with the socket of `sharer` unless that is NULL. */
MUST_CHECK int vsock_mux_init(struct vsock_mux *mux, struct virtq *rx, const char *path,
			      const struct vsock_mux *sharer, struct error *err);
void vsock_mux_destroy(struct vsock_mux *mux);
bool vsock_mux_listens_at(const struct vsock_mux *mux, const char *path);

/* Until it is started, the host's clients wait in the socket's backlog. */
MUST_CHECK int vsock_mux_start(struct vsock_mux *mux, struct loop *loop, struct error *err);
/* Closes every connection, without a word to the guest. */
void vsock_mux_stop(struct vsock_mux *mux);

/* False while the guest has left too many answers uncollected. */
bool vsock_mux_can_take_packet(const struct vsock_mux *mux);
void vsock_mux_take_packet(struct vsock_mux *mux, const struct vsock_packet *packet,
			   struct iov_cursor payload);
/* Sends the guest what it is owed, as far as its buffers go, and flushes every queue. */
void vsock_mux_deliver(struct vsock_mux *mux);

/* What is saved. In a restored VM, every connection that was open is owed RST. */
extern const struct state_field vsock_mux_state[];
void vsock_mux_prepare_save(struct vsock_mux *mux);
void vsock_mux_loaded(struct vsock_mux *mux);
