/*
 * Carries one mount's requests from /dev/fuse to the host, and the replies back.
 *
 * It is a thread of PID 1, so no signal and no shortage of memory ends it, and it still serves
 * while the machine shuts down. It waits for nothing but its descriptors, all at once, and uses
 * neither the heap nor any file. Whatever blocks on the mount is therefore sure of an answer: when
 * the host is gone, an error.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct mount_relay {
	pthread_t thread;
	int fuse_fd;
	int orders[2]; /* a pipe of streams to use, and at last -1 */
};

/* Takes the descriptor, which must be mounted and non-blocking, unless it fails. */
MUST_CHECK int mount_relay_start(struct mount_relay *relay, int fuse_fd, struct error *err);
/* Takes a new stream to the host, which replaces any other. */
void mount_relay_connect(struct mount_relay *relay, int stream_fd);
/* False once someone has unmounted the file system. */
bool mount_relay_is_mounted(const struct mount_relay *relay);
/* Every use of the file system fails from here on. */
void mount_relay_stop(struct mount_relay *relay);
