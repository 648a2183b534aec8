/* The network device on a real TAP. Each test has a network namespace with nothing else in it. */
#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/virtio_net.h>

#include "base/fd.h"
#include "devices/net.h"
#include "tests/unit/driver.h"
#include "tests/unit/net_rig.h"

#define TAP "tap0"
#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define BUFFER_SIZE 1536
#define MERGEABLE BIT(VIRTIO_NET_F_MRG_RXBUF)
#define GUEST_SEGMENTS \
	(BIT(VIRTIO_NET_F_GUEST_TSO4) | BIT(VIRTIO_NET_F_GUEST_TSO6) | BIT(VIRTIO_NET_F_GUEST_UFO))
#define GUEST_OFFLOADS (GUEST_SEGMENTS | BIT(VIRTIO_NET_F_GUEST_CSUM))

enum {
	RX,
	TX
};

struct frame {
	struct virtio_net_hdr_v1 header;
	uint8_t bytes[70000];
	size_t length;
};

static const struct net_config plain_config = { .id = "eth0", .tap_name = TAP };
static struct driver *driver;
static int wire; /* a packet socket on the host's side of the TAP */
static struct frame sent, got;

/* The host. */

static bool tap_has(uint32_t ethtool_command)
{
	struct ethtool_value value = { .cmd = ethtool_command };

	net_rig_control(TAP, SIOCETHTOOL, (struct ifreq){ .ifr_data = (void *)&value });
	return value.data;
}

static void delete_tap(void)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} request = {
		{ .nlmsg_len = sizeof(request),
		  .nlmsg_type = RTM_DELLINK,
		  .nlmsg_flags = NLM_F_REQUEST },
		{ .ifi_index = (int)if_nametoindex(TAP) },
	};

	ck_assert(send(fd, &request, sizeof(request), 0) > 0 && !if_nametoindex(TAP));
}

static void connect_wire(void)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET,
				       .sll_protocol = htons(ETH_P_ALL),
				       .sll_ifindex = (int)if_nametoindex(TAP) };
	int on = 1;

	net_rig_control(TAP, SIOCSIFMTU, (struct ifreq){ .ifr_mtu = 9000 });
	net_rig_control(TAP, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP });
	wire = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0);
	ck_assert(setsockopt(wire, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof(on)) == 0);
	ck_assert(bind(wire, (struct sockaddr *)&address, sizeof(address)) == 0);
}

/* A packet socket's header is the older one, without `num_buffers`. */
static void host_send(void)
{
	struct iovec vec[] = { { &sent.header, sizeof(struct virtio_net_hdr) },
			       { sent.bytes, sent.length } };

	ck_assert_msg(writev(wire, vec, ARRAY_SIZE(vec)) > 0, "%s", strerror(errno));
}

static bool host_receive(void)
{
	struct iovec vec[] = { { &got.header, sizeof(struct virtio_net_hdr) },
			       { got.bytes, sizeof(got.bytes) } };
	ssize_t length = readv(wire, vec, ARRAY_SIZE(vec));

	got.length = length - vec[0].iov_len;
	return length > 0;
}

/* Frames, for an address that nothing has. */

static void make_frame(size_t length, uint64_t seed)
{
	static const uint8_t start[] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5 };

	sent.header = (struct virtio_net_hdr_v1){ 0 };
	sent.length = length;
	unit_fill(sent.bytes, length, seed);
	memcpy(sent.bytes, start, sizeof(start));
}

static void make_tcp_frame(size_t payload_length)
{
	size_t ip_length = 40 + payload_length;
	/* clang-format off */
	const uint8_t headers[] = {
		0x08, 0x00,
		0x45, 0, ip_length >> 8, ip_length, 0, 0, 0x40, 0, 64, IPPROTO_TCP, 0, 0,
		192, 0, 2, 1, 192, 0, 2, 2,
		0, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, 0x10, 0xff, 0xff, 0, 0, 0, 0,
	};
	/* clang-format on */

	make_frame(ETH_HLEN + ip_length, 1);
	memcpy(sent.bytes + 2 * ETH_ALEN, headers, sizeof(headers));
	sent.header = (struct virtio_net_hdr_v1){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.gso_type = VIRTIO_NET_HDR_GSO_TCPV4,
		.hdr_len = ETH_HLEN + 40,
		.gso_size = 1000,
		.csum_start = ETH_HLEN + 20,
		.csum_offset = 16,
	};
}

static void assert_same_frame(void)
{
	ck_assert_uint_eq(got.length, sent.length);
	ck_assert(memcmp(got.bytes, sent.bytes, sent.length) == 0);
	ck_assert_uint_eq(got.header.flags, sent.header.flags);
	ck_assert_uint_eq(got.header.gso_type, sent.header.gso_type);
	ck_assert_uint_eq(got.header.gso_size, sent.header.gso_size);
}

/* The guest. */

static struct virtio_dev *open_net(const struct net_config *config)
{
	struct virtio_dev *dev = net_open(config, NULL, &err);

	ck_assert_msg(dev, "%s", err.message);
	return dev;
}

static void start(uint64_t declined)
{
	net_rig_enter_namespace();
	driver = driver_attach(open_net(&plain_config));
	driver_start(driver, declined);
	connect_wire();
}

static void add_rx_buffers(unsigned int count, uint32_t size)
{
	while (count--)
		driver_add(driver, RX,
			   &(struct driver_buffer){ driver_alloc(driver, size), size, true }, 1);
	driver_kick(driver, RX);
}

static bool guest_receive(void)
{
	struct vring_used_elem used;
	size_t length = 0;
	unsigned int count = 0;

	driver_settle(driver);
	do {
		if (!driver_take_used(driver, RX, &used)) {
			ck_assert_msg(count == 0, "the guest sees part of a frame");
			return false;
		}
		memcpy((uint8_t *)&got + length,
		       driver->mem.host + driver->queues[RX].ring.desc[used.id].addr, used.len);
		length += used.len;
	} while (++count != got.header.num_buffers);
	got.length = length - HEADER_SIZE;
	return true;
}

/* Queues the first `length` bytes of the frame and its header, in two buffers cut at `cut`. */
static void guest_queue(size_t length, size_t cut)
{
	uint8_t *copy = memcpy(driver_alloc(driver, length), &sent, length);
	struct driver_buffer chain[] = { { copy, cut }, { copy + cut, length - cut } };

	driver_add(driver, TX, chain, ARRAY_SIZE(chain));
}

static void guest_send(size_t cut)
{
	guest_queue(HEADER_SIZE + sent.length, cut);
	driver_kick(driver, TX);
	ck_assert_uint_eq(driver_wait_used(driver, TX).len, 0);
}

static void assert_frames_pass_both_ways(void)
{
	make_frame(200, 99);
	guest_send(HEADER_SIZE);
	ck_assert(host_receive());
	assert_same_frame();
	host_send();
	ck_assert(guest_receive());
	assert_same_frame();
}

static uint64_t count_of(const char *key)
{
	const struct metric_field *field = net_metrics;

	while (!strstr(field->name, key))
		field++;
	return *(metric *)((char *)driver->mmio.dev + field->offset);
}

TEST(test_net_idles_at_its_limits_and_loses_no_frame)
{
	struct limiter_config two = { .ops = { true, 2, INT64_MAX } };
	struct net_config config = { "eth0", TAP, { true, { 6 } } };
	struct vring_used_elem used;

	config.rx_limits = config.tx_limits = two;
	net_rig_enter_namespace();
	driver = driver_attach(open_net(&config));
	driver_start(driver, GUEST_SEGMENTS);
	connect_wire();
	add_rx_buffers(8, BUFFER_SIZE);
	make_frame(100, 1);
	for (int i = 0; i < 3; i++) {
		host_send();
		guest_queue(HEADER_SIZE + sent.length, HEADER_SIZE);
		driver_kick(driver, TX);
		ck_assert_int_eq(driver_take_used(driver, TX, &used), i < 2);
		ck_assert_int_eq(guest_receive(), i < 2);
	}

	net_update_limits(driver->mmio.dev, &config, &two, &two);
	driver_wait_used(driver, TX);
	driver_wait_used(driver, RX);
	ck_assert_uint_eq(count_of("rx_bytes_count"), 3 * (HEADER_SIZE + 100));
	ck_assert_uint_eq(count_of("tx_packets_count"), 3);
	ck_assert_uint_eq(count_of("tx_spoofed_mac_count"), 3);
}

TEST(test_net_offers_mac_and_mtu_only_if_they_are_set)
{
	struct net_config config = { "eth1", "tap1", { true, { 6, 0, 1, 2, 3, 4 } }, .mtu = 9000 };
	uint64_t both = BIT(VIRTIO_NET_F_MAC) | BIT(VIRTIO_NET_F_MTU);
	struct virtio_net_config space;

	start(0);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_DEVICE_ID), VIRTIO_ID_NET);
	ck_assert_uint_eq(driver->mmio.dev->features & both, 0);
	driver_free(driver);

	driver = driver_attach(open_net(&config));
	driver_start(driver, 0);
	driver_read_config(driver, 0, &space, sizeof(space));
	ck_assert_uint_eq(driver->mmio.dev->features & both, both);
	ck_assert_mem_eq(space.mac, config.mac.bytes, ETH_ALEN);
	ck_assert_uint_eq(space.mtu, 9000);
}
END_TEST

static const struct {
	struct net_config config;
	const char *cause;
} bad_taps[] = {
	{ { "eth1", TAP }, "network interface eth1: cannot open TAP tap0 (something else has it" },
	{ { "eth1", "lo" }, "be a TAP" },
	{ { "eth1", "a/b" }, "valid name" },
	{ { "eth1", "" }, "not the name of a TAP" },
	{ { "eth1", "tap%d" }, "not the name of a TAP" },
};

TEST_EACH(test_net_unusable_tap_is_refused_with_its_cause, ARRAY_SIZE(bad_taps))
{
	start(0);
	assert_refused(net_open(&bad_taps[_i].config, NULL, &err) ? 0 : -1, bad_taps[_i].cause);
}
END_TEST

TEST(test_net_replacement_keeps_the_tap)
{
	net_rig_enter_namespace();

	struct virtio_dev *old = open_net(&plain_config);

	connect_wire();
	driver = driver_attach(net_open(&plain_config, old, &err));
	old->ops->destroy(old);
	driver_start(driver, 0);
	add_rx_buffers(64, BUFFER_SIZE);
	assert_frames_pass_both_ways();
}
END_TEST

static const size_t cuts[] = { 0, 5, HEADER_SIZE, HEADER_SIZE + 7 };

TEST_EACH(test_net_sends_a_frame_however_it_is_cut, ARRAY_SIZE(cuts))
{
	start(0);
	make_frame(1514, 1);
	guest_send(cuts[_i]);
	ck_assert(host_receive());
	assert_same_frame();
}
END_TEST

TEST(test_net_sends_more_frames_than_one_turn_allows_on_one_notification)
{
	start(0);
	for (int i = 0; i < 128; i++) {
		make_frame(60, i);
		guest_queue(HEADER_SIZE + sent.length, HEADER_SIZE);
	}
	driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, TX);
	for (int i = 0; i < 128; i++) {
		make_frame(60, i);
		driver_wait_used(driver, TX);
		ck_assert(host_receive());
		assert_same_frame();
	}
}
END_TEST

TEST(test_net_large_segments_pass_whole_both_ways)
{
	start(0);
	add_rx_buffers(64, BUFFER_SIZE);
	make_tcp_frame(65000);
	guest_send(HEADER_SIZE);
	ck_assert(host_receive());
	assert_same_frame();

	host_send();
	ck_assert(guest_receive());
	assert_same_frame();
	ck_assert_uint_eq(got.header.num_buffers, 43);
}
END_TEST

TEST(test_net_guest_without_offloads_gets_finished_frames)
{
	start(GUEST_OFFLOADS);
	add_rx_buffers(8, BUFFER_SIZE);
	make_tcp_frame(5000);
	host_send();
	for (int i = 0; i < 5; i++) {
		ck_assert(guest_receive());
		ck_assert_uint_eq(got.length, ETH_HLEN + 40 + 1000);
		ck_assert(!got.header.flags && !got.header.gso_type);
	}
}
END_TEST

TEST(test_net_each_activation_sets_the_taps_offloads)
{
	start(0);
	ck_assert(tap_has(ETHTOOL_GTXCSUM) && tap_has(ETHTOOL_GTSO));
	make_tcp_frame(5000);
	host_send();

	driver_start(driver, GUEST_SEGMENTS);
	ck_assert(tap_has(ETHTOOL_GTXCSUM) && !tap_has(ETHTOOL_GTSO));
	add_rx_buffers(64, BUFFER_SIZE);
	ck_assert_msg(!guest_receive(), "a large segment from before the reset got through");

	driver_start(driver, BIT(VIRTIO_NET_F_GUEST_CSUM));
	ck_assert(!tap_has(ETHTOOL_GTXCSUM) && !tap_has(ETHTOOL_GTSO));
}
END_TEST

TEST(test_net_restored_device_sets_offloads_on_the_new_tap_and_keeps_the_guests_buffers)
{
	start(0);
	add_rx_buffers(44, BUFFER_SIZE);
	assert_frames_pass_both_ways();

	net_rig_enter_namespace();
	driver_migrate(driver, open_net(&plain_config));
	connect_wire();
	ck_assert(tap_has(ETHTOOL_GTXCSUM) && tap_has(ETHTOOL_GTSO));
	assert_frames_pass_both_ways();
}
END_TEST

TEST(test_net_unmerged_frame_takes_one_buffer_or_is_dropped_whole)
{
	start(MERGEABLE | GUEST_OFFLOADS);
	add_rx_buffers(2, HEADER_SIZE + 1514);
	make_frame(1515, 1);
	host_send();
	ck_assert(!guest_receive());

	make_frame(1514, 2);
	host_send();
	ck_assert(guest_receive());
	assert_same_frame();
	ck_assert_uint_eq(got.header.num_buffers, 1);
}
END_TEST

TEST(test_net_frame_waits_until_the_largest_would_fit)
{
	start(0);
	add_rx_buffers(10, BUFFER_SIZE);
	make_tcp_frame(60000);
	host_send();
	ck_assert(!guest_receive());
	add_rx_buffers(33, BUFFER_SIZE);
	ck_assert(guest_receive());
	assert_same_frame();
}
END_TEST

TEST(test_net_full_ring_of_tiny_buffers_still_receives)
{
	start(0);
	add_rx_buffers(VIRTQ_SIZE_MAX, HEADER_SIZE);
	assert_frames_pass_both_ways();
}
END_TEST

TEST_EACH(test_net_idles_with_ring_and_tap_full_and_resumes_when_refilled, 2)
{
	struct vring *ring;
	int received = 0;

	start(_i ? MERGEABLE : 0);
	ring = &driver->queues[RX].ring;
	for (int i = 0; i < 3000; i++) {
		make_frame(100, i);
		host_send();
	}
	while (received < 600) {
		ck_assert(!guest_receive());
		ck_assert_uint_eq(vring_avail_event(ring), ring->avail->idx);
		add_rx_buffers(100, BUFFER_SIZE);
		ck_assert(guest_receive());
		do {
			make_frame(100, received++);
			assert_same_frame();
		} while (guest_receive());
	}
}
END_TEST

TEST(test_net_idles_while_the_guests_driver_is_down)
{
	start(0);
	add_rx_buffers(64, BUFFER_SIZE);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);
	make_frame(100, 1);
	host_send();
	ck_assert(!guest_receive());
}
END_TEST

TEST(test_net_tap_that_is_down_drops_frames_and_recovers)
{
	start(0);
	add_rx_buffers(64, BUFFER_SIZE);
	net_rig_control(TAP, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = 0 });
	make_frame(100, 1);
	guest_send(HEADER_SIZE);
	connect_wire();
	assert_frames_pass_both_ways();
}
END_TEST

TEST(test_net_idles_when_its_tap_is_deleted)
{
	start(0);
	add_rx_buffers(64, BUFFER_SIZE);
	delete_tap();
	make_frame(100, 1);
	guest_send(HEADER_SIZE);
	add_rx_buffers(1, BUFFER_SIZE);
	ck_assert(!guest_receive() && !driver_needs_reset(driver));
}
END_TEST

#define NEEDS_CSUM .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM, .csum_start = 34, .csum_offset = 16

static const struct {
	size_t length; /* with the header */
	struct virtio_net_hdr_v1 header;
	uint64_t declined;
} bad_frames[] = {
	{ 0 },
	{ HEADER_SIZE - 1 },
	{ HEADER_SIZE + ETH_HLEN - 1 },
	{ 69000 },
	{ 3000,
	  { .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM, .csum_start = 65535, .csum_offset = 65535 } },
	{ 3000, { .hdr_len = 65535 } },
	{ 3000, { NEEDS_CSUM, .gso_type = VIRTIO_NET_HDR_GSO_TCPV4, .gso_size = 0 } },
	{ 3000, { NEEDS_CSUM, .gso_type = 0x7f, .gso_size = 1000 } },
	{ 3000,
	  { NEEDS_CSUM, .gso_type = VIRTIO_NET_HDR_GSO_TCPV4 | VIRTIO_NET_HDR_GSO_ECN,
	    .gso_size = 1000 } },
	{ 3000,
	  { NEEDS_CSUM, .gso_type = VIRTIO_NET_HDR_GSO_TCPV4, .gso_size = 1000 },
	  BIT(VIRTIO_NET_F_HOST_TSO4) },
	{ 3000, { NEEDS_CSUM }, BIT(VIRTIO_NET_F_CSUM) },
};

TEST_EACH(test_net_bad_frame_is_dropped_and_the_next_one_passes, ARRAY_SIZE(bad_frames))
{
	start(bad_frames[_i].declined);
	add_rx_buffers(64, BUFFER_SIZE);
	make_tcp_frame(3000 - HEADER_SIZE - ETH_HLEN - 40);
	sent.header = bad_frames[_i].header;
	guest_queue(bad_frames[_i].length, 0);
	driver_kick(driver, TX);
	driver_wait_used(driver, TX);
	ck_assert(!host_receive());
	assert_frames_pass_both_ways();
}
END_TEST

TEST_EACH(test_net_receive_buffer_with_no_room_for_a_header_needs_a_reset, 2)
{
	start(0);

	struct driver_buffer buffer = { driver_alloc(driver, BUFFER_SIZE),
					_i ? HEADER_SIZE - 1 : BUFFER_SIZE, .writable = _i };

	driver_add(driver, RX, &buffer, 1);
	add_rx_buffers(64, BUFFER_SIZE);
	make_frame(100, 1);
	host_send();
	ck_assert(!guest_receive() && driver_needs_reset(driver));
}
END_TEST
