#include "base/formats/wire.h"

#include <inttypes.h>
#include <signal.h>

#define QUEUE_MAX (64 * KIB)

static void channel_progressed(struct channel *channel)
{
}

int wire_open(struct wire *wire, int fd, uint64_t patience_ms, struct error *err)
{
	sigset_t broken_pipe;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	sigprocmask(SIG_BLOCK, &broken_pipe, NULL);
	*wire = (struct wire){ .patience_ms = patience_ms };
	if (loop_init(&wire->loop, err) < 0)
		return -1;
	if (channel_start(&wire->channel, &wire->loop, fd, channel_progressed) == 0)
		return 0;
	error_format(err, ERROR_WITH_ERRNO, "cannot watch the connection");
	loop_destroy(&wire->loop);
	return -1;
}

void wire_close(struct wire *wire)
{
	channel_stop(&wire->channel);
	loop_destroy(&wire->loop);
}

static int move_bytes(struct wire *wire, struct error *err)
{
	int timeout_ms = wire->patience_ms ? (int)MIN(wire->patience_ms, INT32_MAX) : -1;

	/* The wait is cut short whenever this process is stopped and continued. */
	do {
		errno = 0;
		if (loop_run_once(&wire->loop, timeout_ms))
			return 0;
	} while (errno == EINTR);
	return error_set(err, "the other end has not moved for %" PRIu64 " s",
			 wire->patience_ms / 1000);
}

static int ended_early(struct error *err)
{
	error_format(err, ERROR_PLAIN, "the connection ended early");
	err->code = ECONNRESET;
	return -1;
}

static void drop_frame(struct wire *wire)
{
	if (wire->frame.payload)
		channel_take(&wire->channel);
	wire->frame = (struct frame){ 0 };
}

int wire_receive(struct wire *wire, struct error *err)
{
	struct frame frame;

	drop_frame(wire);
	while (!channel_peek(&wire->channel, &frame)) {
		if (wire->channel.garbled)
			return error_set(err, "the other end sent a frame that is too long");
		if (wire->channel.in_ended)
			return ended_early(err);
		if (move_bytes(wire, err) < 0)
			return -1;
	}
	wire->frame = frame;
	return 0;
}

bool wire_has_frame(struct wire *wire)
{
	struct frame frame;

	drop_frame(wire);
	return channel_peek(&wire->channel, &frame);
}

int wire_flush(struct wire *wire, struct error *err)
{
	while (!channel_is_idle(&wire->channel))
		if (move_bytes(wire, err) < 0)
			return -1;
	return wire->channel.out_ended ? ended_early(err) : 0;
}

int wire_send(struct wire *wire, uint32_t type, const void *payload, size_t length,
	      struct error *err)
{
	channel_send(&wire->channel, type, payload, length);
	if (wire->channel.out.length < QUEUE_MAX && !wire->channel.out_ended)
		return 0;
	return wire_flush(wire, err);
}
