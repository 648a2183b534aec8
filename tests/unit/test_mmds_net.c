/*
 * The metadata service against Linux's own TCP. In a network namespace with no way out, one TAP
 * plays the guest's interface, and the test carries its frames to and from the device's queues.
 */
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "base/fd.h"
#include "base/formats/http.h"
#include "devices/mmds_link.h"
#include "devices/net.h"
#include "devices/tap.h"
#include "tests/unit/driver.h"
#include "tests/unit/net_rig.h"

#define GUEST_TAP "guest0"
#define HOST_TAP "tap0"
#define GUEST_ADDRESS 0xa9fe0002
#define RX_SIZE 1536
#define TX_SIZE 70000

enum {
	RX,
	TX
};

static struct mmds mmds = { .config.address = MMDS_ADDRESS_DEFAULT, .store.size_max = MIB };
static char large[200000];
static struct driver *driver;
static int guest_tap;
static int wire; /* a packet socket on the host's side of the device's TAP */
static struct virtio_net_hdr_v1 *tx_buffer;
static unsigned int lose_every, carried, segmented;

static struct sockaddr_in socket_address(uint32_t address, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(address) } };
}

static void bring_taps_up(void)
{
	struct sockaddr_in address = socket_address(GUEST_ADDRESS, 0);
	struct sockaddr_ll host = { AF_PACKET, htons(ETH_P_ALL), (int)if_nametoindex(HOST_TAP) };

	guest_tap = tap_open(GUEST_TAP, &err);
	assert_ok(guest_tap);
	assert_ok(tap_set_offloads(guest_tap, GUEST_TAP, TUN_F_CSUM | TUN_F_TSO4, &err));
	net_rig_control(GUEST_TAP, SIOCSIFADDR,
			(struct ifreq){ .ifr_addr = *(struct sockaddr *)&address });
	net_rig_control(GUEST_TAP, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP });
	net_rig_control(HOST_TAP, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP | IFF_NOARP });
	wire = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0);
	ck_assert(bind(wire, (struct sockaddr *)&host, sizeof(host)) == 0);
}

static void add_rx_buffers(unsigned int count)
{
	while (count--)
		driver_add(driver, RX,
			   &(struct driver_buffer){ driver_alloc(driver, RX_SIZE), RX_SIZE, true },
			   1);
	driver_kick(driver, RX);
}

static struct virtio_dev *open_net(void)
{
	struct net_config config = { .id = "eth0", .tap_name = HOST_TAP };
	struct virtio_dev *dev = net_open(&config, NULL, &err);

	ck_assert_msg(dev, "%s", err.message);
	net_set_mmds(dev, &mmds);
	return dev;
}

static void start(uint64_t declined, unsigned int rx_buffers)
{
	net_rig_enter_namespace();
	unit_fill(large, sizeof(large), 1);
	ARRAY_FOR_EACH(byte, large)
		*byte = (char)('a' + (uint8_t)*byte % 26);

	json_auto_t *document =
		json_pack("{ss ss%}", "small", "value", "large", large, sizeof(large));

	assert_ok(mmds_store_put(&mmds.store, document, &err));
	driver = driver_attach(open_net());
	driver_start(driver, declined);
	tx_buffer = driver_alloc(driver, TX_SIZE);
	add_rx_buffers(rx_buffers);
	bring_taps_up();
}

static bool is_lost(void)
{
	return lose_every && ++carried % lose_every == 0;
}

static void carry_from_guest(void)
{
	for (ssize_t length; (length = read(guest_tap, tx_buffer, TX_SIZE)) > 0;) {
		if (is_lost())
			continue;
		segmented += tx_buffer->gso_type != VIRTIO_NET_HDR_GSO_NONE;
		driver_add(driver, TX, &(struct driver_buffer){ tx_buffer, length }, 1);
		driver_kick(driver, TX);
		driver_wait_used(driver, TX);
	}
}

static void carry_to_guest(void)
{
	for (struct vring_used_elem used; driver_take_used(driver, RX, &used);) {
		void *frame = driver->mem.host + driver->queues[RX].ring.desc[used.id].addr;

		if (!is_lost())
			ck_assert_int_eq(write(guest_tap, frame, used.len), used.len);
		add_rx_buffers(1);
	}
}

static void carry(void)
{
	carry_from_guest();
	loop_run_once(&driver->loop, 1);
	carry_to_guest();
}

static short wait_for(int fd, short events)
{
	struct pollfd wanted = { fd, events };

	while (!poll(&wanted, 1, 0))
		carry();
	return wanted.revents;
}

static int begin_dialling(uint16_t port)
{
	struct sockaddr_in address = socket_address(MMDS_ADDRESS_DEFAULT, port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	ck_assert(connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0);
	ck_assert_int_eq(errno, EINPROGRESS);
	return fd;
}

static void ask(int fd, const char *path, int padding)
{
	ck_assert_int_eq(wait_for(fd, POLLOUT), POLLOUT);
	ck_assert(dprintf(fd, "GET %s HTTP/1.1\r\nA: %0*d\r\nB: %0*d\r\n\r\n", path, padding, 0,
			  padding, 0) > 0);
}

static void assert_answer(int fd, const char *body, size_t body_length)
{
	static char bytes[sizeof(large) + KIB];
	struct http_message response = { .is_response = true, .body_max = sizeof(large) };
	size_t length = 0;

	while (response.stage != HTTP_DONE) {
		ck_assert_int_eq(wait_for(fd, POLLIN), POLLIN);
		length += read(fd, bytes + length, sizeof(bytes) - length);
		assert_ok(http_parse(&response, bytes, &length, &err));
	}
	ck_assert_uint_eq(response.body_length, body_length);
	ck_assert(memcmp(response.body, body, body_length) == 0);
}

static void assert_error(int fd, int code)
{
	char byte;

	wait_for(fd, POLLIN);
	ck_assert(read(fd, &byte, 1) < 0);
	ck_assert_int_eq(errno, code);
}

static void assert_nothing_reached_the_host(void)
{
	char byte;

	ck_assert(read(wire, &byte, 1) < 0 && errno == EAGAIN);
}

static void close_and_wait(int fd)
{
	close(fd);
	while (mmds_counts.connections_destroyed < mmds_counts.connections_created)
		carry();
}

static const struct {
	uint64_t declined;
	unsigned int rx_buffers;
	unsigned int lose_every;
} guests[] = {
	{ 0, 64 },
	{ BIT(VIRTIO_NET_F_MRG_RXBUF), 1 },
	{ 0, 64, .lose_every = 101 },
};

TEST_EACH(test_mmds_linux_reads_a_large_answer_and_the_host_sees_nothing, ARRAY_SIZE(guests))
{
	start(guests[_i].declined, guests[_i].rx_buffers);
	lose_every = guests[_i].lose_every;

	int fd = begin_dialling(MMDS_PORT);

	ask(fd, "/large", 1);
	assert_answer(fd, large, sizeof(large));
	ask(fd, "/small", 1);
	assert_answer(fd, "value", 5);
	lose_every = 0;
	close_and_wait(fd);
	assert_nothing_reached_the_host();
	ck_assert(mmds_counts.tx_bytes > sizeof(large) && !mmds_counts.tx_errors);
}
END_TEST

TEST(test_mmds_takes_a_request_that_linux_left_to_the_device_to_cut_up)
{
	start(0, 64);
	net_rig_control(GUEST_TAP, SIOCSIFMTU, (struct ifreq){ .ifr_mtu = 300 });

	AUTO_CLOSE int fd = begin_dialling(MMDS_PORT);

	ask(fd, "/small", 1000);
	assert_answer(fd, "value", 5);
	ck_assert_uint_gt(segmented, 0);
}
END_TEST

TEST(test_mmds_serves_more_clients_than_it_has_connections)
{
	int fds[MMDS_CONNECTIONS_MAX + 5];

	start(0, 64);
	ARRAY_FOR_EACH(fd, fds)
		*fd = begin_dialling(MMDS_PORT);
	ARRAY_FOR_EACH(fd, fds) {
		ask(*fd, "/small", 1);
		assert_answer(*fd, "value", 5);
		close(*fd);
	}
}
END_TEST

TEST(test_mmds_refuses_other_ports_and_connections_from_before_a_restore)
{
	start(0, 64);

	AUTO_CLOSE int other = begin_dialling(MMDS_PORT + 1), fd = begin_dialling(MMDS_PORT);
	struct virtio_dev *fresh;

	assert_error(other, ECONNREFUSED);
	ask(fd, "/small", 1);
	assert_answer(fd, "value", 5);

	fresh = net_open(&(struct net_config){ .id = "eth0", .tap_name = "tap1" }, NULL, &err);
	net_set_mmds(fresh, &mmds);
	driver_migrate(driver, fresh);
	ask(fd, "/small", 1);
	assert_error(fd, ECONNRESET);
}
END_TEST

TEST(test_mmds_interface_still_passes_other_frames_whole)
{
	struct sockaddr_in everyone = socket_address(INADDR_BROADCAST, 9);
	uint8_t frame[ETH_FRAME_LEN];
	const size_t length = 1000;
	int on = 1;

	start(0, 64);

	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

	ck_assert(!setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof(on)) &&
		  !setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, GUEST_TAP, sizeof(GUEST_TAP)));
	ck_assert(sendto(fd, large, length, 0, (struct sockaddr *)&everyone, sizeof(everyone)) > 0);
	wait_for(wire, POLLIN);

	ssize_t received = read(wire, frame, sizeof(frame));

	ck_assert_int_eq(received, ETH_HLEN + 28 + length);
	ck_assert_mem_eq(frame, tx_buffer + 1, received);
}
END_TEST
