/*
 * Messages between a command and a sandbox's keeper: JSON objects, each with at most one
 * descriptor. A command sends one with "request", and gets one back, with "error" if it failed. At
 * any time it may also get one with "event". Like system calls, these fail with -1 and errno.
 */
#pragma once

#include <jansson.h>

#include "base/compiler.h"

#define CONTROL_MESSAGE_MAX (128 * KIB)

/* These take the sandbox's directory. Listening replaces the socket of an earlier keeper. */
MUST_CHECK int control_listen(int dir_fd);
MUST_CHECK int control_connect(int dir_fd);
void control_unlink(int dir_fd);
MUST_CHECK int control_pair(int ends[2]);

/* Never waits. `passed_fd` may be -1. A message over the limit is EMSGSIZE. */
MUST_CHECK int control_send(int fd, const json_t *message, int passed_fd);
/* The error of a keeper that has no memory even to describe one. */
int control_send_shortage(int fd);
/* NULL at the connection's end, or with ENOMEM. `*passed_fd` is the caller's to close, or -1. */
MUST_CHECK json_t *control_receive(int fd, int *passed_fd);
