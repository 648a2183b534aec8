#include "base/pump.h"

#include <fcntl.h>
#include <sys/socket.h>

#define GATE_CHUNK (16 * KIB)
#define BUFFER_SIZE (64 * KIB)
#define PIPE_SIZE (512 * KIB)

/*
 * Bytes whose receiver has fallen behind stay in their pipe, which saves copying them out and in
 * again. But a pipe for each stream would use up the user's quota of them, so there are only these.
 * The first is the last resort: it is always open, and always empty between handlers.
 */
static struct pump_pipe {
	int ends[2];
	bool is_open;
	size_t length;
} pipes[PUMP_PIPES_MAX];

static size_t capacity(const struct pump_pipe *pipe)
{
	return pipe == pipes ? BUFFER_SIZE : PIPE_SIZE;
}

static int open_pipe(struct pump_pipe *pipe)
{
	if (pipe->is_open)
		return 0;
	if (pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
		return -1;
	fcntl(pipe->ends[0], F_SETPIPE_SZ, capacity(pipe));
	pipe->is_open = true;
	return 0;
}

static struct pump_pipe *find_empty_pipe(void)
{
	for (struct pump_pipe *pipe = pipes + 1; pipe < pipes + ARRAY_SIZE(pipes); pipe++)
		if (!pipe->length)
			return open_pipe(pipe) < 0 ? pipes : pipe;
	return pipes;
}

static void give_pipe_back(struct pump_end *end)
{
	static uint8_t bytes[PIPE_SIZE];
	struct pump_pipe *pipe = take_pointer(&end->pipe);

	if (!pipe || !pipe->length)
		return;
	if (read(pipe->ends[0], bytes, pipe->length) != (ssize_t)pipe->length)
		end->pump->broken = true;
	else if (!end->deaf)
		buf_append(&end->owed, bytes, pipe->length);
	pipe->length = 0;
}

static struct pump_end *opposite(struct pump_end *end)
{
	return &end->pump->ends[end == end->pump->ends];
}

static bool has_output(const struct pump_end *end)
{
	bool held = end->pump->holding && end == &end->pump->ends[PUMP_SERVER];

	return end->pipe || (end->owed.length && !held);
}

static bool wants_input(struct pump_end *end)
{
	return !end->silent && !has_output(opposite(end));
}

static void stop_writing(struct pump_end *end)
{
	end->deaf = opposite(end)->silent = true;
	give_pipe_back(end);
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

static void flush_buffer(struct pump_end *end)
{
	struct buf *owed = &end->owed;
	size_t count = count_written(end, write(end->watch.fd, owed->data, owed->length));

	if (count < owed->length)
		buf_consume(owed, count);
	else
		buf_free(owed);
}

static void flush_pipe(struct pump_end *end)
{
	struct pump_pipe *pipe = end->pipe;
	size_t count = count_written(end, splice(pipe->ends[0], NULL, end->watch.fd, NULL,
						 pipe->length, SPLICE_F_NONBLOCK));

	pipe->length -= count;
	if (!pipe->length || pipe == pipes)
		give_pipe_back(end);
}

static void splice_from(struct pump_end *from)
{
	struct pump_pipe *pipe = find_empty_pipe();

	pipe->length = count_read(from, splice(from->watch.fd, NULL, pipe->ends[1], NULL,
					       capacity(pipe), SPLICE_F_NONBLOCK));
	if (!pipe->length)
		return;
	opposite(from)->pipe = pipe;
	flush_pipe(opposite(from));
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
		stop_writing(end);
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
		(end->pipe ? flush_pipe : flush_buffer)(end);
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
	if (open_pipe(pipes) < 0 || watch_start(client, loop, client_fd, EPOLLIN, move_bytes) < 0)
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
