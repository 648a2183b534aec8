/*
 * A request that is no command: one frame from the host, on a connection of its own. To add a kind,
 * give it a frame in guest/protocol.h, a function in a file of its own, and a row in guest/main.c.
 */
#pragma once

#include "base/formats/wire.h"
#include "guest/protocol.h"

struct request {
	struct loop *loop;
	const struct frame *frame;
	struct channel *channel;
	bool stream_taken;
};

/*
 * Runs on the agent's loop, so it must not wait. The agent answers EXITED 0, or FAILED with the
 * error, unless the stream has been taken.
 */
typedef int request_server(struct request *request, struct error *err);

/* A table of these ends with one that has no name. */
struct request_kind {
	enum agent_frame type;
	const char *name;
	request_server *serve;
};

/*
 * For a request that takes time. Returns the connection as a blocking descriptor, which is the
 * caller's to answer on and to close. Whatever the host has sent after the request is lost.
 */
MUST_CHECK int request_take_stream(struct request *request, struct error *err);
/* Sends the last frame on such a stream: FAILED with the error, or EXITED 0 if that is NULL. */
void request_answer(int fd, const struct error *err);

typedef int request_worker(struct wire *wire, const struct frame *frame, struct error *err);

/*
 * Leaves a request to a new process, which may wait as long as it likes. That has no descriptor of
 * the agent's but the standard ones. It sends AGENT_STARTED, does the work, and answers.
 */
MUST_CHECK int request_fork(struct request *request, request_worker *work, struct error *err);
