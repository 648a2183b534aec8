/*
 * The metadata service as one interface sees it: a neighbour that is given frames, and asked for
 * frames when the guest has room for them. Times are those of CLOCK_MONOTONIC.
 */
#pragma once

#include "base/iov.h"
#include "devices/mmds.h"

#define MMDS_PORT 80
#define MMDS_CONNECTIONS_MAX 30
/* When all are taken, a connection that has been silent this long gives way to a new one. */
#define MMDS_EVICTION_S 5

struct mmds_link;

/* NULL if memory has run out. Closing a link forgets its connections, and takes NULL too. */
MUST_CHECK struct mmds_link *mmds_link_open(struct mmds *mmds);
void mmds_link_close(struct mmds_link *link);

/*
 * True if the guest's frame has been taken. Otherwise the frame to send on is `start`, a copy of
 * the bytes that were judged, followed by what is left at the cursor: the guest can rewrite its
 * own. `checksum_offset` is where the frame asks for a checksum to be written, or SIZE_MAX.
 */
MUST_CHECK bool mmds_link_divert(struct mmds_link *link, struct iov_cursor *frame,
				 size_t checksum_offset, uint64_t now_ns, struct iovec *start);

/*
 * A frame for the guest, of length 0 if there is none. Like `start`, it lasts until the next call.
 */
struct iovec mmds_link_next_frame(struct mmds_link *link, uint64_t now_ns);
/* After it has had none: when it will next have one unprompted, or UINT64_MAX. */
uint64_t mmds_link_deadline_ns(const struct mmds_link *link);
