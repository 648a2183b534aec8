/* The metadata service's part in an interface that has it. For devices/net.c alone. */
#pragma once

#include "devices/net_device.h"

/* As the device is activated, and as it is reset. Stopping is harmless on any interface. */
MUST_CHECK int net_mmds_start(struct net *net, struct error *err);
void net_mmds_stop(struct net *net);

/* As mmds_link_divert(). The answer reaches the guest on a later turn of the loop. */
MUST_CHECK bool net_mmds_divert(struct net *net, const struct virtio_net_hdr_v1 *header,
				struct iov_cursor *frame, struct iovec *start);
/* Gives the guest what the service has for it, as far as there is room. */
void net_mmds_deliver(struct net *net);
