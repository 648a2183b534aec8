/*
 * The agent's protocol, which docs/agent.md describes. One byte stream carries one request, in the
 * frames of base/formats/channel.h. In the payloads below, a name in capitals is a run of bytes
 * and any other is a 32-bit word.
 *
 * An agent lives on in snapshots, so a frame never changes once it is released. A later version
 * only adds frames: a host sends those to agents whose HELLO shows that they know them, and an
 * agent sends those only in answer.
 */
#pragma once

#define AGENT_VSOCK_PORT 1024
#define AGENT_MAGIC 0x68637468 /* "htch" */
#define AGENT_VERSION 2

enum agent_frame {
	/* From the host, to describe a command and start it. */
	AGENT_ARGUMENT = 1,  /* TEXT */
	AGENT_VARIABLE = 2,  /* NAME=VALUE */
	AGENT_DIRECTORY = 3, /* PATH */
	AGENT_TERMINAL = 4,  /* rows, columns, a bit for each standard stream that is on it */
	AGENT_EXEC = 5,
	/* The same, since version 2. */
	AGENT_USER = 6,		  /* USER[:GROUP] */
	AGENT_MAKE_DIRECTORY = 9, /* create the working directory if it is missing */
	AGENT_TIME_LIMIT = 10,	  /* milliseconds until AGENT_KILL is implied: low, high */
	AGENT_WATCH_LIMITS = 11,  /* asks for AGENT_LIMITS */

	/* From the host, since version 2: each is a whole request, in place of a command. */
	AGENT_ASSIGN = 7, /* the time: seconds low, high, nanoseconds; SEED, HOST NAME */
	AGENT_SHUT_DOWN = 8,
	AGENT_PRELOAD = 14,
	/* After AGENT_STARTED, these two carry the frames of base/formats/tree.h: 40 to 47. */
	AGENT_COPY_IN = 12,  /* DESTINATION, a NUL, the source's NAME, a NUL, USER[:GROUP] */
	AGENT_COPY_OUT = 13, /* PATH */
	AGENT_MOUNTS = 20,   /* for each: vsock port, 1 if it is read-only, PATH and a NUL */
	AGENT_TRACE = 24,    /* a tag: settle, and go on reporting every process; or 0: stop */
	AGENT_DIFF = 25,     /* after AGENT_STARTED, an AGENT_CHANGE for each */

	/* From the host, on the stream of AGENT_TRACE. */
	AGENT_TRACE_SETTLE = 26, /* a tag, not 0: send all that there is, and then a count */

	/* From the host, while the command runs. */
	AGENT_STDIN = 32,  /* DATA, within the credit given, so that it never holds up a signal */
	AGENT_CLOSE = 33,  /* 0: there is no more input; 1 or 2: nobody reads that output */
	AGENT_SIGNAL = 34, /* a signal for the command's process group */
	AGENT_RESIZE = 35, /* rows, columns */
	AGENT_KILL = 36,   /* since version 2: kill the command and all its descendants */

	/* From the agent. */
	AGENT_HELLO = 128,   /* AGENT_MAGIC, version; always the first */
	AGENT_STARTED = 129, /* process id */
	AGENT_CREDIT = 130,  /* how many more bytes of input the host may send */
	AGENT_STDOUT = 131,  /* DATA */
	AGENT_STDERR = 132,  /* DATA */
	AGENT_SCREEN = 133,  /* DATA that was written to the terminal */
	AGENT_LIMITS = 134,  /* a set of enum agent_limit: those that were hit; next to last */
	/* Each FORK and EXEC is a report. The trace's AGENT_STARTED has the count to start from. */
	AGENT_TRACE_COUNT = 144, /* of the reports so far, sent or lost; then any tag it answers */
	AGENT_TRACE_FORK = 145,	 /* process id, its parent's, a NAME padded with NULs */
	AGENT_TRACE_TEXT = 146,	 /* a piece of: PROGRAM, DIRECTORY, ARGUMENTS; NULs between */
	AGENT_TRACE_EXEC = 147,	 /* process id, its parent's, user id: that text is whole */
	AGENT_CHANGE = 148,	 /* enum agent_change, the file's mode, PATH */

	/* From the agent: one of these is the last. The host then closes the stream. */
	AGENT_EXITED = 160, /* exit code */
	AGENT_KILLED = 161, /* signal, 1 if that was for lack of memory */
	AGENT_FAILED = 162, /* enum agent_failure, MESSAGE */
};

/* These double as exit codes. */
enum agent_failure {
	AGENT_FAILURE_OTHER = 125,
	AGENT_FAILURE_CANNOT_RUN = 126,
	AGENT_FAILURE_NOT_FOUND = 127,
};

enum agent_limit {
	AGENT_LIMIT_MEMORY = 1 << 0, /* the command, or a descendant, was killed for lack of it */
	AGENT_LIMIT_DISK = 1 << 1,
	AGENT_LIMIT_PROCESSES = 1 << 2,
};

enum agent_change {
	AGENT_CHANGE_ADDED,
	AGENT_CHANGE_CHANGED,
	AGENT_CHANGE_DELETED,
	AGENT_CHANGE_UNKNOWN, /* it, or what is below it, could not be read */
};

#define AGENT_ALL_STREAMS 7
#define AGENT_MOUNTS_MAX 16
#define AGENT_SEED_SIZE 32
