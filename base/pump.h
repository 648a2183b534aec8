/*
 * Joins two stream sockets on an event loop: what either sends, the other gets, and so it is with
 * the end of the stream. Bytes are spliced, and wait in this process only when their receiver has
 * fallen behind: in a pipe if one is free, and otherwise in a buffer of at most 64 KiB.
 *
 * All pumps share a few pipes, so one thread runs them all. It must block or ignore SIGPIPE.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

#define PUMP_PIPES_MAX 4

enum pump_side {
	PUMP_CLIENT,
	PUMP_SERVER
};

enum pump_ruling {
	PUMP_HOLD, /* keep these bytes back, with any that are kept already */
	PUMP_PASS, /* send them all on, and go on asking */
	PUMP_OPEN, /* send them all on, and ask no more */
	PUMP_CUT,
};

struct pump;

/* Sees each byte from the client once, before the server does. It must bound what it holds. */
typedef enum pump_ruling pump_gate(struct pump *pump, const uint8_t *data, size_t length);
/* Runs once, when both sockets have been closed. It may free the pump. */
typedef void pump_handler(struct pump *pump);

struct pump_end {
	struct pump *pump;
	struct watch watch;
	/* Bytes that this socket has not taken yet are in one of these two. */
	struct pump_pipe *pipe;
	struct buf owed;
	uint64_t delivered; /* how many it has taken */
	bool silent;	    /* nothing more will be read from it */
	bool deaf;	    /* nothing more will be written to it */
	bool hung_up;
};

struct pump {
	struct pump_end ends[2];
	pump_gate *gate;
	pump_handler *handler;
	bool holding;
	bool broken;
};

/* Takes both non-blocking sockets, unless it fails with errno. The gate may be NULL. */
MUST_CHECK int pump_start(struct pump *pump, struct loop *loop, int client_fd, int server_fd,
			  pump_gate *gate, pump_handler *handler);
/* Resets both connections, and runs the handler. */
void pump_cut(struct pump *pump);
