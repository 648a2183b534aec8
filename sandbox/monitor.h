/*
 * A hutch-vmm in a jail, with every namespace. It is a child of this process, and the kernel kills
 * it when this process ends.
 *
 * Whatever waits here gives up when the monitor ends, when the deadline passes, or when one of the
 * `interrupts` is pending. Those signals must be blocked, and are left pending.
 */
#pragma once

#include <signal.h>

#include "base/loop.h"
#include "sandbox/console.h"
#include "sandbox/jail.h"
#include "sandbox/paths.h"

/* A host file that the monitor may read, and its path in the jail. */
struct monitor_file {
	const char *host;
	const char *jail;
};

struct monitor {
	const sigset_t *interrupts;
	uint64_t deadline_ns; /* on CLOCK_MONOTONIC; the caller's to set */

	struct jail jail;
	int root_fd;
	int interrupt_fd;
	pid_t pid;  /* 0 once it has ended */
	int status; /* then, as from waitpid() */

	int console_fd; /* -1 once it has ended */
	struct watch console_watch;
	struct console console;
};

/* From here on, monitor_destroy() can be called. */
void monitor_init(struct monitor *monitor, const sigset_t *interrupts);
/* `files` ends with one that has no path. The loop reads the console whenever it runs. */
MUST_CHECK int monitor_start(struct monitor *monitor, struct loop *loop,
			     const struct installation *installation,
			     const struct monitor_file *files, struct error *err);
MUST_CHECK int monitor_wait_for_api(struct monitor *monitor, struct error *err);
/* Kills it, waits for it, and removes its jail. */
void monitor_destroy(struct monitor *monitor);

#define MONITOR_API_SOCKET "api.sock"

/* Waits until a descriptor is readable; with -1, for nothing. A deadline gives ETIMEDOUT. */
MUST_CHECK int monitor_wait(struct monitor *monitor, int fd, struct error *err);
/* Sleeps between two tries at something: longer each time, given the same `*pause_ns` from 0. */
MUST_CHECK int monitor_back_off(struct monitor *monitor, uint64_t *pause_ns, struct error *err);

static inline bool monitor_has_ended(const struct monitor *monitor)
{
	return !monitor->pid;
}
