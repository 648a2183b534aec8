/*
 * The host's end of guest/protocol.h: runs one command through an agent as if it were this
 * process, passing on the standard streams, the terminal and signals. No byte from the agent is
 * trusted. hutch-lab shares it.
 */
#pragma once

#include <signal.h>

#include "base/loop.h"
#include "guest/protocol.h"

/* A shell's exit code for a command that a signal ended, less the signal. */
#define RELAY_SIGNAL_BASE 128
/* The exit code that timeout(1) gives. */
#define RELAY_TIMED_OUT_CODE 124

/* Is told what the agent reports, as it comes. */
struct relay_observer {
	void (*started)(struct relay_observer *observer, uint32_t pid);
	void (*output)(struct relay_observer *observer, enum agent_frame type, const void *data,
		       size_t length);
};

struct relay_command {
	char *const *argv;
	const char *const *variables; /* NAME=VALUE, up to a NULL; or NULL */
	const char *directory;	      /* NULL for the agent's own */
	bool make_directory;	      /* if it does not exist */
	const char *user; /* USER[:GROUP], by name or number; NULL for the agent's own */
	bool pass_input;  /* otherwise standard input is left unread */
	/* A signal is not passed on, but kills the command and its descendants at once. */
	bool kill_on_signal;
	/* A bit for each standard stream to put on a terminal. Keys typed there pass raw. */
	unsigned int terminal_streams;

	/* Zero means for ever. After the last two, the command and its descendants are killed. */
	uint64_t start_timeout_ms; /* for the agent to start the command */
	uint64_t grace_ms;	   /* for the command to end after SIGHUP, INT, QUIT or TERM */
	uint64_t timeout_ms; /* for all of it, whatever the agent and the output's reader do */

	struct relay_observer *observer; /* or NULL */
};

enum relay_end {
	RELAY_EXITED,
	RELAY_KILLED,
	RELAY_OUT_OF_MEMORY, /* killed by the guest's kernel */
	RELAY_INTERRUPTED,   /* by a signal, before the start or with the grace used up */
	RELAY_TIMED_OUT,
	RELAY_CANCELLED, /* one of the caller's own handlers called loop_quit() */

	/* These four fill in the error. */
	RELAY_REFUSED, /* the agent says that the command could not be run */
	RELAY_FAILED,  /* on this side, as when the output cannot be written */
	RELAY_LOST,    /* the stream ended early, or the agent did not start the command in time */
	RELAY_GARBLED  /* the agent broke the protocol */
};

struct relay_result {
	enum relay_end end;
	int exit_code;	     /* as a shell's: the command's own, 128 + a signal, or 124 to 127 */
	unsigned int limits; /* a set of enum agent_limit: those hit while the command ran */
};

/* The signals that are passed on. Block them early, and relay_run() will see those that came. */
void relay_signals(sigset_t *signals);

/*
 * Runs the loop, with whatever else the caller has on it, until the command is over. The caller
 * keeps `fd`. Descriptors 0 to 2 must be open. It leaves relay_signals() and SIGPIPE blocked, so
 * that the caller gets to clean up, and the terminal as it found it.
 */
MUST_CHECK struct relay_result relay_run(struct loop *loop, int fd,
					 const struct relay_command *command, struct error *err);
