#include "sandbox/keeper/agent.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/formats/channel.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/guest_text.h"

#define CONNECT_REPLY_MAX 32
#define ANSWER_MAX (4 * KIB)

/* Returns 1 if the guest has accepted, or 0 if nothing listens yet. */
static int ask_for_agent(struct monitor *monitor, int fd, struct error *err)
{
	char line[CONNECT_REPLY_MAX + 1];

	text_format(line, sizeof(line), "CONNECT %d\n", AGENT_VSOCK_PORT);
	if (send(fd, line, strlen(line), MSG_NOSIGNAL) < 0)
		return 0;
	/* A byte at a time, since the agent's first frame follows. */
	for (size_t length = 0; length < CONNECT_REPLY_MAX; length++) {
		if (monitor_wait(monitor, fd, err) < 0)
			return -1;
		if (read(fd, &line[length], 1) <= 0)
			return 0;
		line[length + 1] = '\0';
		if (line[length] == '\n' && text_after(line, "OK "))
			return 1;
	}
	return error_set(err, "the monitor's answer to CONNECT makes no sense");
}

/* In a boot, the first try waits in the monitor until the guest's driver is up. */
int agent_dial(struct machine *machine, struct error *err)
{
	struct monitor *monitor = &machine->monitor;
	uint64_t pause_ns = 0;

	if (machine->spare_agent_fd >= 0)
		return take_fd(&machine->spare_agent_fd);
	for (;;) {
		AUTO_CLOSE int fd = jail_connect(&monitor->jail, MACHINE_VSOCK_SOCKET);
		int accepted = fd < 0 ? error_errno(err, "cannot connect to the guest's vsock") :
					ask_for_agent(monitor, fd, err);

		if (accepted)
			return accepted < 0 ? -1 : take_fd(&fd);
		if (monitor_back_off(monitor, &pause_ns, err) < 0)
			return -1;
	}
}

int agent_await(struct machine *machine, struct error *err)
{
	machine->spare_agent_fd = agent_dial(machine, err);
	return machine->spare_agent_fd < 0 ? -1 : 0;
}

/* 0 unless the bytes start with a whole one. */
static size_t greeting_size(const uint8_t *bytes, size_t length)
{
	struct frame frame;

	if (!frame_parse(&frame, bytes, length) || frame.type != AGENT_HELLO)
		return 0;
	return FRAME_HEADER_SIZE + frame.length;
}

static int await_answer(struct monitor *monitor, int fd, struct error *err)
{
	uint8_t bytes[ANSWER_MAX];
	char text[sizeof(err->message)];
	struct frame frame;
	size_t start, length = 0;

	do {
		if (monitor_wait(monitor, fd, err) < 0)
			return -1;

		ssize_t count = read(fd, bytes + length, sizeof(bytes) - length);

		if (count <= 0)
			return error_set(err, "the connection to the guest's agent ended");
		length += (size_t)count;
		start = greeting_size(bytes, length);
		if (start + FRAME_HEADER_SIZE + frame_stated_length(bytes + start, length - start) >
		    sizeof(bytes))
			return error_set(err, "the guest's agent sent a frame that is too long");
	} while (!frame_parse(&frame, bytes + start, length - start));

	if (frame.type == AGENT_EXITED)
		return 0;
	if (frame.type != AGENT_FAILED || frame.length < FRAME_WORD)
		return error_set(err, "the guest's agent sent a bad frame of type %u", frame.type);
	return error_set(err, "%s", guest_text_of_failure(text, sizeof(text), &frame));
}

int agent_call(struct machine *machine, enum agent_frame type, const struct buf *payload,
	       struct error *err)
{
	AUTO_CLOSE int fd = agent_dial(machine, err);
	AUTO_BUF struct buf frame = { 0 };

	if (fd < 0)
		return -1;
	frame_begin(&frame, type, payload->length);
	buf_append(&frame, payload->data, payload->length);
	if (payload->failed || frame.failed)
		return error_set(err, "there is no memory for a request to the guest's agent");
	/* A new socket has room for any frame. */
	if (send(fd, frame.data, frame.length, MSG_NOSIGNAL) != (ssize_t)frame.length)
		return error_errno(err, "cannot send a request to the guest's agent");
	return await_answer(&machine->monitor, fd, err);
}

int agent_assign(struct machine *machine, const char *name, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	AUTO_BUF struct buf payload = { 0 };
	uint8_t seed[AGENT_SEED_SIZE];

	random_fill(seed, sizeof(seed));
	buf_append_le(&payload, now_ns / NS_PER_S, 2 * FRAME_WORD);
	buf_append_le(&payload, now_ns % NS_PER_S, FRAME_WORD);
	buf_append(&payload, seed, sizeof(seed));
	buf_append(&payload, name, strlen(name));
	monitor_set_timeout(&machine->monitor, machine->patience_ms);
	return agent_call(machine, AGENT_ASSIGN, &payload, err);
}

bool agent_shut_down(struct machine *machine, uint64_t timeout_ms)
{
	struct monitor *monitor = &machine->monitor;
	struct error ignored;

	/* The guest may be gone before its answer arrives, so only the monitor's end counts. */
	monitor_set_timeout(monitor, timeout_ms);
	(void)!agent_call(machine, AGENT_SHUT_DOWN, &(struct buf){ 0 }, &ignored);
	return monitor_wait_for_end(monitor);
}
