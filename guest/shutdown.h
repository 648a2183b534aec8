/*
 * Ends every process, saves the file systems, and stops the machine. The loop runs on meanwhile, so
 * the host hears how each command ended.
 */
#pragma once

#include "guest/request.h"

/* `command` is for reboot(). Once a shutdown is under way, this does nothing. */
void shutdown_begin(struct loop *loop, int command);

/* AGENT_SHUT_DOWN. It is answered when the disk is clean. */
request_server shutdown_serve;
