/*
 * Section 5.1 of the virtio 1.2 specification. Frames go straight between the guest's buffers and
 * the TAP; only their headers are copied. The device holds no frame, so it has nothing to save
 * beyond its features, its queues and its limiters.
 */
#include "devices/net.h"

#include <assert.h>
#include <endian.h>
#include <fcntl.h>
#include <linux/if_tun.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "devices/net_mmds.h"
#include "devices/tap.h"

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define VLAN_TAG_SIZE 4
/* What a buffer needs for an IP packet of that size. */
#define ROOM_FOR(packet_size) (HEADER_SIZE + ETH_HLEN + VLAN_TAG_SIZE + (packet_size))
#define ROOM_MAX ROOM_FOR(ETH_MAX_MTU)

static const struct offload {
	unsigned int tap_flag;
	unsigned int feature[QUEUE_COUNT];
	uint8_t gso_type;
} offloads[] = {
	{ TUN_F_CSUM, { VIRTIO_NET_F_GUEST_CSUM, VIRTIO_NET_F_CSUM }, VIRTIO_NET_HDR_GSO_NONE },
	{ TUN_F_TSO4,
	  { VIRTIO_NET_F_GUEST_TSO4, VIRTIO_NET_F_HOST_TSO4 },
	  VIRTIO_NET_HDR_GSO_TCPV4 },
	{ TUN_F_TSO6,
	  { VIRTIO_NET_F_GUEST_TSO6, VIRTIO_NET_F_HOST_TSO6 },
	  VIRTIO_NET_HDR_GSO_TCPV6 },
	{ TUN_F_UFO, { VIRTIO_NET_F_GUEST_UFO, VIRTIO_NET_F_HOST_UFO }, VIRTIO_NET_HDR_GSO_UDP },
};

static unsigned int negotiated_offloads(const struct net *net, enum direction direction)
{
	unsigned int flags = 0;

	ARRAY_FOR_EACH(offload, offloads)
		if (virtio_has(&net->dev, offload->feature[direction]))
			flags |= offload->tap_flag;
	/* Segmentation cannot be offloaded without the checksums. */
	return flags & TUN_F_CSUM ? flags : 0;
}

/* Clears the flags that the receiver may not see. False if the frame needs what is not allowed. */
static bool vet_header(struct virtio_net_hdr_v1 *header, unsigned int allowed)
{
	if (!allowed && header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
		return false;
	header->flags &= allowed ? VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID : 0;
	if (header->gso_type == VIRTIO_NET_HDR_GSO_NONE)
		return true;
	ARRAY_FOR_EACH(offload, offloads)
		if (header->gso_type == offload->gso_type)
			return allowed & offload->tap_flag;
	return false;
}

static void count_frame(struct net *net, enum direction direction, size_t length)
{
	metric_count(&net->counts.packets[direction]);
	metric_count(&net->counts.transfers[direction]);
	metric_add(&net->counts.bytes[direction], length);
}

/* From the guest. As on a wire, a frame that cannot be sent is dropped. */

static bool is_spoofed(const struct net *net, struct iov_cursor frame)
{
	struct ethhdr ethernet;

	return net->dev.offered_features & BIT(VIRTIO_NET_F_MAC) &&
	       iov_read(&frame, &ethernet, sizeof(ethernet)) &&
	       memcmp(ethernet.h_source, net->config.mac, ETH_ALEN) != 0;
}

static void write_frame(struct net *net, struct virtio_net_hdr_v1 *header, struct iovec start,
			struct iov_cursor rest)
{
	struct iovec vec[2 + VIRTQ_SIZE_MAX];
	int count = 2 + (int)iov_export(rest, vec + 2, VIRTQ_SIZE_MAX);
	uint64_t begun = metric_span_begin();

	vec[0] = (struct iovec){ header, sizeof(*header) };
	vec[1] = start;
	if (writev(net->tap_fd, vec, count) >= 0) {
		metric_span_end(&net->counts.tap_write_agg, begun);
		count_frame(net, TX, sizeof(*header) + start.iov_len + rest.left);
		return;
	}
	metric_count(&net->counts.tap_write_fails);
	/* EIO says only that the TAP is down. */
	log_at(errno == EIO ? LOG_DEBUG : LOG_WARN, "%s: TAP %s refuses a frame: %m", net->dev.name,
	       net->tap_name);
}

static void send_frame(struct net *net, struct iov_cursor frame)
{
	struct virtio_net_hdr_v1 header;

	if (frame.left > ROOM_MAX || !iov_read(&frame, &header, sizeof(header)) ||
	    frame.left < ETH_HLEN || !vet_header(&header, net->offloads[TX])) {
		log_warn("%s: a malformed frame from the guest is dropped", net->dev.name);
		metric_count(&net->counts.tx_malformed_frames);
		return;
	}

	struct iovec start = { 0 };
	struct iov_cursor rest = frame;

	if (net->mmds && net_mmds_divert(net, &header, &rest, &start))
		return;
	if (is_spoofed(net, frame))
		metric_count(&net->counts.tx_spoofed_mac_count);
	limiter_charge(&net->limiters[TX], sizeof(header) + frame.left);
	write_frame(net, &header, start, rest);
}

static void transmit(struct timer *turn)
{
	struct net *net = container_of(turn, struct net, next_tx_turn);
	struct virtq *q = &net->dev.queues[TX];
	struct virtq_request req;
	int budget = NET_FRAMES_PER_TURN;

	for (; budget && virtq_pop(q, &req); budget--) {
		if (!limiter_allows(&net->limiters[TX], net->dev.loop, req.readable.left)) {
			virtq_unpop(q, 1);
			break;
		}
		metric_add(&net->counts.tx_remaining_reqs_count, virtq_backlog(q));
		send_frame(net, req.readable);
		virtq_push(q, req.head, 0);
	}
	virtq_flush(q);
	if (!budget)
		timer_start(turn, net->dev.loop, 0, transmit);
	else if (budget == NET_FRAMES_PER_TURN && !virtq_backlog(q))
		metric_count(&net->counts.no_buffer[TX]);
}

static void on_tx_tokens(struct rate_limiter *limiter)
{
	transmit(&container_of(limiter, struct net, limiters[TX])->next_tx_turn);
}

/* To the guest. */

static bool merges_buffers(const struct net *net)
{
	return virtio_has(&net->dev, VIRTIO_NET_F_MRG_RXBUF);
}

/*
 * A TAP cuts a frame short if it is read into too little, and cannot be asked for its size first.
 * So frames are left there until the guest has room for the largest that it should expect.
 */
bool net_has_room(struct net *net)
{
	if (!merges_buffers(net))
		return virtq_stock_fill(&net->rx, 1);

	bool segments = net->offloads[RX] & ~TUN_F_CSUM;
	size_t needed = segments ? ROOM_MAX : ROOM_FOR(le16toh(net->config.mtu) ?: ETH_DATA_LEN);

	return virtq_stock_fill(&net->rx, ROOM_MAX) && (net->rx.bytes >= needed || net->rx.is_full);
}

/* The length counts the header. It is more than the stock holds if the frame did not fit. */
static ssize_t read_frame(struct net *net, struct virtio_net_hdr_v1 *header)
{
	struct iovec vec[1 + VIRTQ_SIZE_MAX + 1];
	struct iov_cursor room = virtq_stock_cursor(&net->rx);
	uint8_t overflow;
	int count = 0;

	iov_skip(&room, sizeof(*header));
	vec[count++] = (struct iovec){ header, sizeof(*header) };
	count += (int)iov_export(room, vec + count, VIRTQ_SIZE_MAX);
	vec[count++] = (struct iovec){ &overflow, sizeof(overflow) };
	return readv(net->tap_fd, vec, count);
}

void net_deliver_frame(struct net *net, struct virtio_net_hdr_v1 header, size_t length)
{
	struct virtq_stock *rx = &net->rx;
	struct iov_cursor buffers = virtq_stock_cursor(rx);
	uint16_t count = 0;

	for (size_t covered = 0; covered < length; count++)
		covered += virtq_stock_length(rx, count);
	header.num_buffers = htole16(count);

	bool fits = iov_write(&buffers, &header, sizeof(header));

	assert(fits);
	while (length) {
		uint32_t written = MIN(length, virtq_stock_length(rx, 0));

		virtq_stock_push(rx, written);
		length -= written;
	}
}

/* For want of its size, a frame is let through on a single token, and paid for afterwards. */
static bool may_receive(struct net *net)
{
	if (net_has_room(net))
		return limiter_allows(&net->limiters[RX], net->dev.loop, 1);
	metric_count(&net->counts.no_buffer[RX]);
	return false;
}

static void accept_frame(struct net *net, struct virtio_net_hdr_v1 header, size_t length)
{
	bool fits = length <= net->rx.bytes;

	if (!fits)
		log_warn("%s: a frame is dropped: the guest's buffers are too small",
			 net->dev.name);
	/* A frame from before a reset may need an offload that is gone. */
	if (!fits || !vet_header(&header, net->offloads[RX])) {
		metric_count(&net->counts.rx_fails);
		return;
	}
	limiter_charge(&net->limiters[RX], length);
	count_frame(net, RX, length);
	net_deliver_frame(net, header, length);
}

/* False if there is no more to receive for now. */
static bool receive_frame(struct net *net)
{
	struct virtio_net_hdr_v1 header;

	if (!may_receive(net)) {
		watch_set(&net->tap, 0);
		return false;
	}

	ssize_t length = read_frame(net, &header);

	if (length < 0 && errno != EAGAIN)
		metric_count(&net->counts.tap_read_fails);
	if (length < 0 && errno == EBADFD) {
		log_error("%s: TAP %s has been deleted", net->dev.name, net->tap_name);
		watch_stop(&net->tap);
	}
	if (length < (ssize_t)sizeof(header))
		return false;
	accept_frame(net, header, length);
	return true;
}

static void on_tap(struct watch *watch, uint32_t events)
{
	struct net *net = container_of(watch, struct net, tap);

	metric_count(&net->counts.rx_tap_event_count);
	for (int budget = NET_FRAMES_PER_TURN; budget && receive_frame(net); budget--)
		;
	virtq_flush(net->rx.q);
}

static void on_rx_tokens(struct rate_limiter *limiter)
{
	watch_set(&container_of(limiter, struct net, limiters[RX])->tap, EPOLLIN);
}

static void net_notify(struct virtio_dev *dev, struct virtq *q)
{
	struct net *net = to_net(dev);

	if (q == &dev->queues[TX]) {
		transmit(&net->next_tx_turn);
		return;
	}
	watch_set(&net->tap, EPOLLIN);
	/* At once, so that a busy TAP cannot take every buffer first. */
	if (net->mmds)
		net_mmds_deliver(net);
}

static int net_activate(struct virtio_dev *dev, struct error *err)
{
	struct net *net = to_net(dev);

	net->offloads[RX] = negotiated_offloads(net, RX);
	net->offloads[TX] = negotiated_offloads(net, TX);
	if (tap_set_offloads(net->tap_fd, net->tap_name, net->offloads[RX], err) < 0)
		return -1;
	if (watch_start(&net->tap, dev->loop, net->tap_fd, EPOLLIN, on_tap) < 0)
		return error_errno(err, "cannot watch TAP %s", net->tap_name);
	return net->mmds ? net_mmds_start(net, err) : 0;
}

static void net_drain(struct virtio_dev *dev)
{
	virtq_stock_unpop(&to_net(dev)->rx);
	ARRAY_FOR_EACH(limiter, to_net(dev)->limiters)
		limiter_prepare_save(limiter);
}

static void net_reset(struct virtio_dev *dev)
{
	struct net *net = to_net(dev);

	watch_stop(&net->tap);
	timer_stop(&net->next_tx_turn);
	net_mmds_stop(net);
	ARRAY_FOR_EACH(limiter, net->limiters)
		limiter_stop(limiter);
	virtq_stock_unpop(&net->rx);
}

static void net_destroy(struct virtio_dev *dev)
{
	close(to_net(dev)->tap_fd);
	free(dev);
}

static const struct state_field net_state[] = {
	STATE_STRUCT(1, struct net, limiters[RX], limiter_state),
	STATE_STRUCT(2, struct net, limiters[TX], limiter_state),
	STATE_END,
};

static int net_loaded(struct virtio_dev *dev, struct error *err)
{
	ARRAY_FOR_EACH(limiter, to_net(dev)->limiters)
		if (limiter_check_loaded(limiter, err) < 0)
			return -1;
	return 0;
}

static const struct virtio_ops net_ops = {
	.type = VIRTIO_ID_NET,
	.activate = net_activate,
	.notify = net_notify,
	.drain = net_drain,
	.reset = net_reset,
	.destroy = net_destroy,
	.state = net_state,
	.loaded = net_loaded,
};

static void describe(struct net *net, const struct net_config *config)
{
	struct virtio_dev *dev = &net->dev;

	virtio_init(dev, &net_ops, QUEUE_COUNT, "network interface %s", config->id);
	dev->offered_features |= BIT(VIRTIO_NET_F_MRG_RXBUF);
	ARRAY_FOR_EACH(offload, offloads)
		dev->offered_features |= BIT(offload->feature[RX]) | BIT(offload->feature[TX]);
	if (config->mac.is_set) {
		dev->offered_features |= BIT(VIRTIO_NET_F_MAC);
		memcpy(net->config.mac, config->mac.bytes, sizeof(net->config.mac));
	}
	if (config->mtu) {
		dev->offered_features |= BIT(VIRTIO_NET_F_MTU);
		net->config.mtu = htole16(config->mtu);
	}
	dev->config = &net->config;
	dev->config_size = sizeof(net->config);
}

static int open_tap(const char *name, const struct net *replaced, struct error *err)
{
	if (!replaced || !text_equal(replaced->tap_name, name))
		return tap_open(name, err);

	int fd = fcntl(replaced->tap_fd, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? error_errno(err, "cannot keep TAP %s", name) : fd;
}

struct virtio_dev *net_open(const struct net_config *config, const struct virtio_dev *replaced,
			    struct error *err)
{
	AUTO_FREE struct net *net = calloc(1, sizeof(*net));

	if (!net) {
		error_errno(err, "network interface %s: cannot allocate the device", config->id);
		return NULL;
	}
	describe(net, config);
	net->tap_fd = open_tap(config->tap_name, replaced ? to_net(replaced) : NULL, err);
	if (net->tap_fd < 0) {
		error_prefix(err, "%s", net->dev.name);
		return NULL;
	}
	text_copy(net->tap_name, sizeof(net->tap_name), config->tap_name);
	limiter_init(&net->limiters[RX], &config->rx_limits, on_rx_tokens);
	limiter_init(&net->limiters[TX], &config->tx_limits, on_tx_tokens);
	net->rx.q = &net->dev.queues[RX];
	net->rx.min_length = HEADER_SIZE;
	return &take_pointer(&net)->dev;
}

void net_update_limits(struct virtio_dev *dev, struct net_config *config,
		       const struct limiter_config *rx_change,
		       const struct limiter_config *tx_change)
{
	limiter_update(&to_net(dev)->limiters[RX], dev->loop, &config->rx_limits, rx_change);
	limiter_update(&to_net(dev)->limiters[TX], dev->loop, &config->tx_limits, tx_change);
}
