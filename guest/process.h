/*
 * A running command, and the traffic between its streams and a channel. Output is read only as
 * fast as the channel takes it. Once the channel has ended, output is read and dropped, so that
 * neither the command nor what it left in the background meets SIGPIPE or a hang-up.
 */
#pragma once

#include "base/formats/channel.h"
#include "guest/gauge.h"
#include "guest/spawn.h"

struct process;

struct process_stream {
	struct watch watch; /* stopped once the stream is closed */
	struct process *process;
};

struct process {
	struct channel *channel;
	void (*progressed)(struct process *process); /* ends each of its handlers; may free it */
	uint64_t time_limit_ms;			     /* 0 for none */
	bool reports_limits;

	struct spawned child;
	bool running;
	bool killed; /* by process_kill() */
	bool muted;  /* the last frame has been sent */
	struct loop *loop;
	struct cgroup *cgroup;
	struct gauge gauge;
	struct timer time_limit;
	struct process_stream streams[SPAWN_STREAMS];

	struct buf input; /* received, and not yet written to the command */
	bool input_ended;
	bool input_on_terminal;
	bool input_mid_line;
};

/* Fill in the first four fields, and zero the rest. Sends AGENT_STARTED and the first credit. */
MUST_CHECK int process_start(struct process *process, struct loop *loop,
			     const struct spawn_request *request, struct error *err);

/* Fails if the data goes beyond the credit given, or follows the end of the input. */
MUST_CHECK int process_feed(struct process *process, const void *data, size_t length,
			    struct error *err);
/* Input ends after what is queued. An output ends at once, and its writers get SIGPIPE. */
void process_close(struct process *process, enum spawn_stream stream);
void process_signal(struct process *process, int signal);
/* With all its descendants; or, where there are no cgroups, with its process group. */
void process_kill(struct process *process);
void process_resize(struct process *process, const struct winsize *window);

/* Call it when the channel may have become idle. */
void process_pace_output(struct process *process);
/* Given a status from waitpid(), sends the output that the command left, and the last frame. */
void process_ended(struct process *process, int status);
/* Sends AGENT_FAILED as the last frame, even if no command was started. */
void process_fail(struct process *process, enum agent_failure kind, const struct error *err);
/* Whether it holds no child, descriptor or memory. */
bool process_is_over(const struct process *process);
