/* Joins an interface to the metadata service. Its frames do not count against the rate limits. */
#include "devices/net_mmds.h"

#include <endian.h>

#include "base/checked.h"
#include "base/clock.h"
#include "devices/mmds_link.h"

void net_set_mmds(struct virtio_dev *dev, struct mmds *mmds)
{
	to_net(dev)->mmds = mmds;
}

bool net_has_mmds(const struct virtio_dev *dev)
{
	return to_net(dev)->mmds;
}

int net_mmds_start(struct net *net, struct error *err)
{
	net->mmds_link = mmds_link_open(net->mmds);
	if (!net->mmds_link)
		return error_errno(err, "cannot allocate the metadata service's connections");
	return 0;
}

void net_mmds_stop(struct net *net)
{
	timer_stop(&net->mmds_turn);
	mmds_link_close(take_pointer(&net->mmds_link));
}

static void on_turn(struct timer *turn)
{
	net_mmds_deliver(container_of(turn, struct net, mmds_turn));
}

bool net_mmds_divert(struct net *net, const struct virtio_net_hdr_v1 *header,
		     struct iov_cursor *frame, struct iovec *start)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	size_t checksum_at = SIZE_MAX;

	if (header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
		checksum_at = (size_t)le16toh(header->csum_start) + le16toh(header->csum_offset);
	if (!mmds_link_divert(net->mmds_link, frame, checksum_at, now_ns, start))
		return false;
	timer_start(&net->mmds_turn, net->dev.loop, 0, on_turn);
	return true;
}

/* False if the service has no frame for now. */
static bool deliver_one(struct net *net, uint64_t now_ns)
{
	struct iovec frame = mmds_link_next_frame(net->mmds_link, now_ns);
	struct iov_cursor room = virtq_stock_cursor(&net->rx);
	struct virtio_net_hdr_v1 header = { 0 };

	if (!frame.iov_len)
		return false;
	metric_count(&mmds_counts.tx_count);
	iov_skip(&room, sizeof(header));
	if (!iov_write(&room, frame.iov_base, frame.iov_len)) {
		metric_count(&mmds_counts.tx_errors);
		return true;
	}
	net_deliver_frame(net, header, sizeof(header) + frame.iov_len);
	metric_count(&mmds_counts.tx_frames);
	metric_add(&mmds_counts.tx_bytes, frame.iov_len);
	return true;
}

void net_mmds_deliver(struct net *net)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int budget = NET_FRAMES_PER_TURN;
	bool has_room = false;

	while (budget && (has_room = net_has_room(net)) && deliver_one(net, now_ns))
		budget--;
	virtq_flush(net->rx.q);

	uint64_t next_ns = budget ? mmds_link_deadline_ns(net->mmds_link) : now_ns;

	/* Without room, the next turn comes when the guest adds some. */
	if (has_room && next_ns != UINT64_MAX)
		timer_start(&net->mmds_turn, net->dev.loop,
			    div_round_up(next_ns - now_ns, NS_PER_MS), on_turn);
}
