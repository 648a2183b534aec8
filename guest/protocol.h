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
#define AGENT_VERSION 1

enum agent_frame {
	/* From the host, to describe a command and start it. */
	AGENT_ARGUMENT = 1,  /* TEXT */
	AGENT_VARIABLE = 2,  /* NAME=VALUE */
	AGENT_DIRECTORY = 3, /* PATH */
	AGENT_TERMINAL = 4,  /* rows, columns, a bit for each standard stream that is on it */
	AGENT_EXEC = 5,

	/* From the host, while the command runs. */
	AGENT_STDIN = 32,  /* DATA, within the credit given, so that it never holds up a signal */
	AGENT_CLOSE = 33,  /* 0: there is no more input; 1 or 2: nobody reads that output */
	AGENT_SIGNAL = 34, /* a signal for the command's process group */
	AGENT_RESIZE = 35, /* rows, columns */

	/* From the agent. */
	AGENT_HELLO = 128,   /* AGENT_MAGIC, version; always the first */
	AGENT_STARTED = 129, /* process id */
	AGENT_CREDIT = 130,  /* how many more bytes of input the host may send */
	AGENT_STDOUT = 131,  /* DATA */
	AGENT_STDERR = 132,  /* DATA */
	AGENT_SCREEN = 133,  /* DATA that was written to the terminal */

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

#define AGENT_ALL_STREAMS 7
