/*
 * The two netlink sockets on which the kernel tells of processes. Neither ever makes a process
 * wait: what is not read in time is dropped. Both are non-blocking.
 */
#pragma once

#include "base/error.h"

/* The audit records of each execve() that succeeds, in processes that are forked from now on. */
MUST_CHECK int sources_open_audit(struct error *err);
/* Also spares those processes the cost. */
void sources_close_audit(int *fd);

/* The process connector's FORK, EXEC and COMM events. */
MUST_CHECK int sources_open_connector(struct error *err);
void sources_close_connector(int *fd);

/* How many messages a socket has had no room for. */
uint32_t sources_count_drops(int fd);
