/*
 * The stream between a mount in the guest and its server on the host. It carries the kernel's FUSE
 * messages as they are, each of which starts with its length. Replies come in the order of their
 * requests, and the server sends nothing else. A stream may start in the middle of a mount's life.
 */
#pragma once

#include <linux/fuse.h>

#include "base/compiler.h"

/* The most that one request reads or writes, and the longest message. */
#define MOUNT_DATA_MAX (256 * KIB)
#define MOUNT_MESSAGE_MAX (MOUNT_DATA_MAX + 4 * KIB)

/* The server ignores the others, so they need not be sent. */
static inline bool mount_request_has_reply(uint32_t opcode)
{
	return opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT;
}
