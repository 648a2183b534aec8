/*
 * A hutch-vmm in a jail, with every namespace. It is a child of this process, and the kernel kills
 * it when this process ends.
 *
 * Whatever waits here gives up when the monitor ends; with ETIMEDOUT when the time is up; or with
 * EINTR when one of the `interrupts` is pending. Those must be blocked, and are left pending.
 */
#pragma once

#include <signal.h>

#include "base/loop.h"
#include "sandbox/keeper/console.h"
#include "sandbox/keeper/jail.h"

#define MONITOR_API_SOCKET "api.sock"

struct monitor {
	const sigset_t *interrupts;
	struct loop *background; /* its watches are served during every wait */
	uint64_t deadline_ns;

	struct jail jail; /* the caller creates it */
	int interrupt_fd;
	pid_t pid;  /* 0 once it has ended */
	int status; /* then, as from waitpid() */

	int console_fd; /* -1 once it has ended */
	struct watch console_watch;
	struct console console;
};

/* From here on, monitor_destroy() can be called. */
void monitor_init(struct monitor *monitor, const sigset_t *interrupts, struct loop *background);

/* `program` is the monitor's file name. The loop reads the console when it runs. */
MUST_CHECK int monitor_start(struct monitor *monitor, struct loop *loop, const char *program,
			     bool will_restore, struct error *err);
/* Kills it and removes its jail, without waiting. */
void monitor_kill(struct monitor *monitor);
/* The same, and waits for it. It can then be started again. */
void monitor_destroy(struct monitor *monitor);

/* Reads what it has printed so far. */
void monitor_catch_up(struct monitor *monitor);

/* For all the waits that follow, together. */
void monitor_set_timeout(struct monitor *monitor, uint64_t timeout_ms);
/* Has other signals interrupt the waits that follow. */
void monitor_heed(struct monitor *monitor, const sigset_t *interrupts);
/* Waits until a descriptor is readable. */
MUST_CHECK int monitor_wait(struct monitor *monitor, int fd, struct error *err);
/* Sleeps between two tries at something: longer each time, given the same `*pause_ns` from 0. */
MUST_CHECK int monitor_back_off(struct monitor *monitor, uint64_t *pause_ns, struct error *err);
/* Whether it did end. */
bool monitor_wait_for_end(struct monitor *monitor);

static inline bool monitor_has_ended(const struct monitor *monitor)
{
	return !monitor->pid;
}
