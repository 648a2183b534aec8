#include "devices/vsock_mux.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "devices/vsock_conn.h"

/* Connections that the host begins get its ports from 2^30 to 2^31 - 1, in turn. */
#define FIRST_HOST_PORT (UINT32_C(1) << 30)

/* Patience is counted in ticks, not read off a clock, so that a pause of the VM uses up none. */
#define TICK_MS 10
#define ANSWER_TIMEOUT_MS 2000
#define ANSWER_TICKS (ANSWER_TIMEOUT_MS / TICK_MS)

/*
 * In a narrow window, a sender waits for credit after each of its largest packets. Wide ones, which
 * are all that Linux will use, go to few enough connections to add little to what a guest can pin.
 */
#define NARROW_WINDOW (64 * KIB)
#define WIDE_WINDOW (256 * KIB)
#define WIDE_SLOTS 16

struct vsock_slot {
	struct vsock_conn conn;
	struct vsock_mux *mux;
	LIST_ENTRY(vsock_slot) link; /* in a bucket while it is `listed` */
	TAILQ_ENTRY(vsock_slot) turn;
	bool listed;
	bool queued;
	uint16_t ticks_waited;
};

/* Reserved at once, and backed by memory only as far as it gets used. */
struct vsock_pool {
	uint8_t wide_rings[WIDE_SLOTS][WIDE_WINDOW];
	uint8_t narrow_rings[VSOCK_CONNECTIONS_MAX - WIDE_SLOTS][NARROW_WINDOW];
	struct vsock_slot slots[VSOCK_CONNECTIONS_MAX];
};

#define FOR_EACH_SLOT(slot, mux)                           \
	for (struct vsock_slot *slot = (mux)->pool->slots; \
	     slot < (mux)->pool->slots + (mux)->slots_touched; slot++)

static watch_handler on_socket;
static timer_handler on_tick;

/* The table of connections. */

static struct vsock_slot_list *bucket(struct vsock_mux *mux, struct vsock_ports ports)
{
	return &mux->buckets[(ports.host * 31 + ports.guest) % VSOCK_BUCKETS];
}

static bool same_ports(struct vsock_ports a, struct vsock_ports b)
{
	return a.host == b.host && a.guest == b.guest;
}

static struct vsock_slot *find_slot(struct vsock_mux *mux, struct vsock_ports ports)
{
	struct vsock_slot *slot;

	LIST_FOREACH(slot, bucket(mux, ports), link)
		if (same_ports(slot->conn.ports, ports))
			return slot;
	return NULL;
}

static struct vsock_backlog backlog_at(struct vsock_pool *pool, size_t index)
{
	if (index < WIDE_SLOTS)
		return (struct vsock_backlog){ pool->wide_rings[index], WIDE_WINDOW };
	return (struct vsock_backlog){ pool->narrow_rings[index - WIDE_SLOTS], NARROW_WINDOW };
}

/* The first that is free, so a wide one if there is any. */
static struct vsock_slot *take_slot(struct vsock_mux *mux, enum vsock_conn_state state, int fd)
{
	unsigned int index = 0;

	while (index < mux->slots_touched && mux->pool->slots[index].conn.state != VSOCK_UNUSED)
		index++;
	if (index == VSOCK_CONNECTIONS_MAX) {
		log_warn("vsock: a connection is refused: %d are open", VSOCK_CONNECTIONS_MAX);
		return NULL;
	}

	struct vsock_slot *slot = &mux->pool->slots[index];

	mux->slots_touched = MAX(mux->slots_touched, index + 1);
	*slot = (struct vsock_slot){ .mux = mux, .conn = { .state = state, .fd = fd } };
	slot->conn.counts = &mux->counts;
	slot->conn.backlog = backlog_at(mux->pool, index);
	metric_count(&mux->counts.conns_added);
	return slot;
}

static void choose_host_port(struct vsock_mux *mux, struct vsock_ports *ports)
{
	do
		ports->host = FIRST_HOST_PORT + mux->ports_given++ % FIRST_HOST_PORT;
	while (find_slot(mux, *ports));
}

static void set_listed(struct vsock_slot *slot, bool listed)
{
	if (listed && !slot->listed)
		LIST_INSERT_HEAD(bucket(slot->mux, slot->conn.ports), slot, link);
	if (!listed && slot->listed)
		LIST_REMOVE(slot, link);
	slot->listed = listed;
}

static void set_queued(struct vsock_slot *slot, bool queued)
{
	if (queued && !slot->queued)
		TAILQ_INSERT_TAIL(&slot->mux->turns, slot, turn);
	if (!queued && slot->queued)
		TAILQ_REMOVE(&slot->mux->turns, slot, turn);
	slot->queued = queued;
}

static void close_socket(struct vsock_conn *conn)
{
	watch_stop(&conn->watch);
	close_fd(&conn->fd);
	vsock_backlog_discard(&conn->backlog);
}

static void free_slot(struct vsock_slot *slot)
{
	close_socket(&slot->conn);
	set_listed(slot, false);
	set_queued(slot, false);
	slot->conn.state = VSOCK_UNUSED;
	metric_count(&slot->mux->counts.conns_removed);
}

/* Follows whatever happened to a connection: arranges for what it now waits for, or frees it. */
static void settle(struct vsock_slot *slot)
{
	struct vsock_conn *conn = &slot->conn;
	struct vsock_mux *mux = slot->mux;

	if (!vsock_conn_needs_socket(conn))
		close_socket(conn);
	if (conn->fd < 0 && !vsock_conn_has_guest(conn)) {
		free_slot(slot);
		return;
	}
	set_listed(slot, vsock_conn_has_guest(conn));
	set_queued(slot, vsock_conn_wants_turn(conn));
	watch_set(&conn->watch, vsock_conn_wanted_events(conn));
	if (!vsock_conn_awaits_answer(conn))
		slot->ticks_waited = 0;
	else if (!mux->tick.loop)
		timer_start(&mux->tick, mux->loop, TICK_MS, on_tick);
}

static void watch_socket(struct vsock_slot *slot)
{
	struct vsock_conn *conn = &slot->conn;

	if (watch_start(&conn->watch, slot->mux->loop, conn->fd, vsock_conn_wanted_events(conn),
			on_socket) < 0) {
		log_warn("vsock: cannot watch a connection: %m");
		metric_count(&conn->counts->conn_event_fails);
		vsock_conn_abort(conn);
	}
}

/* To the guest. */

static bool send_next(struct vsock_mux *mux)
{
	struct vsock_slot *slot = TAILQ_FIRST(&mux->turns);

	if (mux->held || !(slot || mux->refusal_count) ||
	    !virtq_stock_fill(&mux->rx, VSOCK_PAYLOAD_MAX))
		return false;

	/* Refusals go first, since a newer connection may have the same ports. */
	if (mux->refusal_count) {
		struct vsock_packet reset = { .ports = mux->refusals[--mux->refusal_count],
					      .op = VIRTIO_VSOCK_OP_RST };

		vsock_packet_send(&mux->rx, &reset);
	} else {
		set_queued(slot, false);
		vsock_conn_take_turn(&slot->conn, &mux->rx);
		settle(slot);
	}
	return true;
}

void vsock_mux_deliver(struct vsock_mux *mux)
{
	uint16_t first = mux->rx.q->next_used;

	while (send_next(mux))
		;
	metric_add(&mux->counts.rx_packets_count, (uint16_t)(mux->rx.q->next_used - first));
	virtq_flush_all(mux->rx.q->dev);
}

/* From the host. */

static void on_socket(struct watch *watch, uint32_t events)
{
	struct vsock_slot *slot = container_of(watch, struct vsock_slot, conn.watch);
	struct vsock_conn *conn = &slot->conn;
	bool was_greeting = conn->state == VSOCK_GREETING;

	vsock_conn_on_socket(conn, events);
	if (was_greeting && vsock_conn_has_guest(conn))
		choose_host_port(slot->mux, &conn->ports);

	/* Settling first would turn the watch off, only for the delivery to turn it on again. */
	set_queued(slot, vsock_conn_wants_turn(conn));
	vsock_mux_deliver(slot->mux);
	if (conn->state != VSOCK_UNUSED)
		settle(slot);
}

static void on_listener(struct listener *listener)
{
	struct vsock_mux *mux = container_of(listener, struct vsock_mux, listener);
	AUTO_CLOSE int fd = listener_accept(listener, SOCK_NONBLOCK);

	if (fd < 0 && errno != EAGAIN) {
		log_warn("vsock: cannot accept a client of %s: %m", mux->path);
		metric_count(&mux->counts.muxer_event_fails);
	}

	struct vsock_slot *slot = fd < 0 ? NULL : take_slot(mux, VSOCK_GREETING, fd);

	if (!slot)
		return;
	take_fd(&fd);
	watch_socket(slot);
	settle(slot);
}

/* From the guest. */

/* If the listener's backlog is full, the connection goes on dialling. */
static void dial(struct vsock_slot *slot)
{
	char path[sizeof(slot->mux->path) + sizeof("_4294967295")];

	text_format(path, sizeof(path), "%s_%u", slot->mux->path, slot->conn.ports.host);

	int fd = unix_connect(path, SOCK_NONBLOCK);

	if (fd >= 0) {
		vsock_conn_on_dialled(&slot->conn, fd);
		watch_socket(slot);
	} else if (errno != EAGAIN) {
		log_at(errno == ENOENT || errno == ECONNREFUSED ? LOG_DEBUG : LOG_WARN,
		       "vsock: cannot connect the guest to %s: %m", path);
		vsock_conn_abort(&slot->conn);
	}
}

static void on_tick(struct timer *timer)
{
	struct vsock_mux *mux = container_of(timer, struct vsock_mux, tick);
	int64_t busy_port = -1;

	FOR_EACH_SLOT(slot, mux) {
		struct vsock_conn *conn = &slot->conn;

		if (!vsock_conn_awaits_answer(conn))
			continue;
		if (++slot->ticks_waited > ANSWER_TICKS)
			vsock_conn_abort(conn);
		if (conn->state == VSOCK_DIALLING && conn->ports.host != busy_port)
			dial(slot);
		if (conn->state == VSOCK_DIALLING)
			busy_port = conn->ports.host;
		settle(slot);
	}
	vsock_mux_deliver(mux);
}

static void refuse(struct vsock_mux *mux, struct vsock_ports ports)
{
	if (!mux->refusal_count || !same_ports(mux->refusals[mux->refusal_count - 1], ports))
		mux->refusals[mux->refusal_count++] = ports;
}

bool vsock_mux_can_take_packet(const struct vsock_mux *mux)
{
	return mux->refusal_count < VSOCK_REFUSALS_MAX;
}

void vsock_mux_take_packet(struct vsock_mux *mux, const struct vsock_packet *packet,
			   struct iov_cursor payload)
{
	struct vsock_slot *slot = find_slot(mux, packet->ports);
	bool is_new = !slot && packet->is_stream && packet->op == VIRTIO_VSOCK_OP_REQUEST;

	metric_count(&mux->counts.tx_packets_count);
	if (is_new)
		slot = take_slot(mux, VSOCK_DIALLING, -1);
	if (!slot) {
		if (packet->op != VIRTIO_VSOCK_OP_RST)
			refuse(mux, packet->ports);
		return;
	}

	slot->conn.ports = packet->ports;
	if (packet->is_stream)
		vsock_conn_on_packet(&slot->conn, packet, payload);
	else
		vsock_conn_abort(&slot->conn);
	if (is_new)
		dial(slot);
	settle(slot);
}

/* Saving and loading. */

static const struct state_field ports_state[] = {
	STATE_UINT(1, struct vsock_ports, host),
	STATE_UINT(2, struct vsock_ports, guest),
	STATE_END,
};

const struct state_field vsock_mux_state[] = {
	STATE_UINT(1, struct vsock_mux, ports_given),
	STATE_ARRAY(2, struct vsock_mux, refusals, saved_count, ports_state),
	STATE_END,
};

void vsock_mux_prepare_save(struct vsock_mux *mux)
{
	virtq_stock_unpop(&mux->rx);
	mux->saved_count = mux->refusal_count;
	FOR_EACH_SLOT(slot, mux)
		if (slot->listed && mux->saved_count < ARRAY_SIZE(mux->refusals))
			mux->refusals[mux->saved_count++] = slot->conn.ports;
}

void vsock_mux_loaded(struct vsock_mux *mux)
{
	mux->refusal_count = mux->saved_count;
}

/* Setting up. */

int vsock_mux_start(struct vsock_mux *mux, struct loop *loop, struct error *err)
{
	mux->loop = loop;
	if (listener_start(&mux->listener, loop, mux->listen_fd, on_listener) < 0)
		return error_errno(err, "cannot watch %s", mux->path);
	return 0;
}

void vsock_mux_stop(struct vsock_mux *mux)
{
	listener_stop(&mux->listener);
	timer_stop(&mux->tick);
	FOR_EACH_SLOT(slot, mux)
		if (slot->conn.state != VSOCK_UNUSED)
			free_slot(slot);
	virtq_stock_unpop(&mux->rx);
	mux->refusal_count = 0;
	mux->saved_count = 0;
}

int vsock_mux_init(struct vsock_mux *mux, struct virtq *rx, const char *path,
		   const struct vsock_mux *sharer, struct error *err)
{
	mux->pool = mmap(NULL, sizeof(*mux->pool), PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mux->pool == MAP_FAILED)
		return error_errno(err, "cannot reserve memory for its connections");
	/* Otherwise the first connection could cost 2 MiB. */
	madvise(mux->pool, sizeof(*mux->pool), MADV_NOHUGEPAGE);

	mux->listen_fd = sharer ? fcntl(sharer->listen_fd, F_DUPFD_CLOEXEC, 0) : unix_listen(path);
	if (mux->listen_fd < 0 || lstat(path, &mux->file) < 0) {
		error_errno(err, "cannot listen on %s", path);
		vsock_mux_destroy(mux);
		return -1;
	}
	text_copy(mux->path, sizeof(mux->path), path);
	TAILQ_INIT(&mux->turns);
	mux->rx.q = rx;
	mux->rx.min_length = sizeof(struct virtio_vsock_hdr) + 1;
	return 0;
}

void vsock_mux_destroy(struct vsock_mux *mux)
{
	close_fd(&mux->listen_fd);
	munmap(mux->pool, sizeof(*mux->pool));
}

/* A bound socket holds its inode, so no other file can have that number. */
bool vsock_mux_listens_at(const struct vsock_mux *mux, const char *path)
{
	struct stat file;

	return lstat(path, &file) == 0 && file.st_dev == mux->file.st_dev &&
	       file.st_ino == mux->file.st_ino;
}
