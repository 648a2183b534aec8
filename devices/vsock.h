/* virtio-vsock, whose host side is Unix sockets that speak Firecracker's protocol. */
#pragma once

#include <sys/un.h>

#include "devices/virtio.h"

struct vsock_config {
	uint32_t guest_cid;
	char uds_path[MEMBER_SIZE(struct sockaddr_un, sun_path)];
};

/*
 * Binds the socket; nothing here ever unlinks it. Returns NULL after a failure. `replaced` is the
 * device that this one is to take the place of, or NULL: if the path leads to its socket, they
 * share that.
 */
MUST_CHECK struct virtio_dev *vsock_open(const struct vsock_config *config,
					 const struct virtio_dev *replaced, struct error *err);
/* Whether the file at `path` is still the device's socket, however that path is spelt. */
bool vsock_listens_at(const struct virtio_dev *dev, const char *path);

extern const struct metric_field vsock_metrics[];
