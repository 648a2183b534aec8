#include "base/pump.h"

#include <fcntl.h>
#include <sys/socket.h>

#define GATE_CHUNK (16 * KIB)

/* It is empty between handlers. A pipe for each stream would use up the user's quota of them. */
static int shared_pipe[2] = { -1, -1 };

static int open_shared_pipe(void)
{
	if (shared_pipe[0] >= 0)
		return 0;
	if (pipe2(shared_pipe, O_NONBLOCK | O_CLOEXEC) < 0)
		return -1;
	fcntl(shared_pipe[0], F_SETPIPE_SZ, PUMP_CHUNK);
	return 0;
}

static struct pump_end *opposite(struct pump_end *end)
{
	return &end->pump->ends[end == end->pump->ends];
}

static bool has_output(const struct pump_end *end)
{
	bool held = end->pump->holding && end == &end->pump->ends[PUMP_SERVER];

	return end->owed.length && !held;
}

static bool wants_input(struct pump_end *end)
{
	return !end->silent && !has_output(opposite(end));
}

static void stop_writing(struct pump_end *end)
{
	end->deaf = opposite(end)->silent = true;
	buf_free(&end->owed);
}

/* These two take the result of a system call, and return how many bytes it moved. */
static size_t count_written(struct pump_end *end, ssize_t result)
{
	if (result < 0 && errno != EAGAIN)
		stop_writing(end);
	end->delivered += MAX(result, 0);
	return MAX(result, 0);
}

static size_t count_read(struct pump_end *end, ssize_t result)
{
	if (result == 0) {
		shutdown(opposite(end)->watch.fd, SHUT_WR);
		stop_writing(opposite(end));
	} else if (result < 0 && errno != EAGAIN) {
		end->pump->broken = true;
	}
	return MAX(result, 0);
}

static void flush(struct pump_end *end)
{
	struct buf *owed = &end->owed;
	size_t count = count_written(end, write(end->watch.fd, owed->data, owed->length));

	if (count < owed->length)
		buf_consume(owed, count);
	else
		buf_free(owed);
}

static void empty_pipe(struct pump_end *to, size_t length)
{
	static uint8_t bytes[PUMP_CHUNK];

	if (read(shared_pipe[0], bytes, length) != (ssize_t)length)
		to->pump->broken = true;
	else if (!to->deaf)
		buf_append(&to->owed, bytes, length);
}

static void splice_from(struct pump_end *from)
{
	struct pump_end *to = opposite(from);
	size_t left = count_read(from, splice(from->watch.fd, NULL, shared_pipe[1], NULL,
					      PUMP_CHUNK, SPLICE_F_NONBLOCK));

	if (left)
		left -= count_written(to, splice(shared_pipe[0], NULL, to->watch.fd, NULL, left,
						 SPLICE_F_NONBLOCK));
	if (left)
		empty_pipe(to, left);
}

static void read_through_gate(struct pump_end *from)
{
	struct pump *pump = from->pump;
	uint8_t bytes[GATE_CHUNK];
	size_t length = count_read(from, read(from->watch.fd, bytes, sizeof(bytes)));

	if (!length)
		return;

	enum pump_ruling ruling = pump->gate(pump, bytes, length);

	buf_append(&opposite(from)->owed, bytes, length);
	pump->holding = ruling == PUMP_HOLD;
	pump->broken = ruling == PUMP_CUT;
	if (ruling == PUMP_OPEN)
		pump->gate = NULL;
}

static void finish(struct pump *pump)
{
	static const struct linger reset = { .l_onoff = true };

	ARRAY_FOR_EACH(end, pump->ends) {
		if (pump->broken)
			setsockopt(end->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		watch_stop(&end->watch);
		close_fd(&end->watch.fd);
		buf_free(&end->owed);
	}
	pump->handler(pump);
}

static void choose_events(struct pump_end *end)
{
	watch_set(&end->watch, (wants_input(end) ? EPOLLIN : 0) | (has_output(end) ? EPOLLOUT : 0) |
				       (end->hung_up ? 0 : EPOLLHUP));
}

static void move_bytes(struct watch *watch, uint32_t events)
{
	struct pump_end *end = container_of(watch, struct pump_end, watch);
	struct pump_end *other = opposite(end);
	struct pump *pump = end->pump;

	/* What it sent before it hung up is still to be read. */
	if (events & (EPOLLHUP | EPOLLERR)) {
		end->hung_up = true;
		stop_writing(end);
	}
	if (events & EPOLLOUT && has_output(end))
		flush(end);
	if (events & ~EPOLLOUT && wants_input(end)) {
		if (pump->gate && end == &pump->ends[PUMP_CLIENT])
			read_through_gate(end);
		else
			splice_from(end);
	}

	pump->broken |= other->owed.failed;
	if (pump->broken || (end->deaf && other->deaf)) {
		finish(pump);
		return;
	}
	choose_events(end);
	choose_events(other);
}

int pump_start(struct pump *pump, struct loop *loop, int client_fd, int server_fd, pump_gate *gate,
	       pump_handler *handler)
{
	struct watch *client = &pump->ends[PUMP_CLIENT].watch;
	struct watch *server = &pump->ends[PUMP_SERVER].watch;

	*pump = (struct pump){ .ends = { { pump }, { pump } }, .gate = gate, .handler = handler };
	if (open_shared_pipe() < 0 || watch_start(client, loop, client_fd, EPOLLIN, move_bytes) < 0)
		return -1;
	if (watch_start(server, loop, server_fd, EPOLLIN, move_bytes) < 0) {
		watch_stop(client);
		return -1;
	}
	return 0;
}

void pump_cut(struct pump *pump)
{
	pump->broken = true;
	finish(pump);
}
