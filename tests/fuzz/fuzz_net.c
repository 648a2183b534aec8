/* The network device between a guest and its TAP, with or without the metadata service. */
#include <sys/socket.h>

#include "devices/mmds.h"
#include "devices/net.h"
#include "tests/fuzz/guest.h"
#include "tests/fuzz/tap.h"

#define SERVICE_ADDRESS 0xa9fe0707
#define FRAME_MAX (70 * KIB)

static struct net_config config;
static struct mmds mmds;
static bool has_mmds;

static struct virtio_dev *open_interface(void)
{
	struct virtio_dev *dev = net_open(&config, NULL, &err);

	net_set_mmds(dev, has_mmds ? &mmds : NULL);
	return dev;
}

static void send_frames(struct input step)
{
	static uint8_t zeroes[FRAME_MAX];
	unsigned int copies = take_u8(&step);
	size_t padding = take_u32(&step) % FRAME_MAX;
	struct iovec frame[] = { { (void *)step.data, step.left }, { zeroes, padding } };

	while (copies-- && writev(tap_wire, frame, ARRAY_SIZE(frame)) >= 0)
		;
}

static void use_wire(struct driver *driver, struct input step)
{
	struct limiter_config limits;

	switch (take_u8(&step) % 3) {
	case 0:
		send_frames(step);
		break;
	case 1:
		while (recv(tap_wire, NULL, 0, 0) >= 0)
			;
		break;
	default:
		limits = take_limits(&step);
		net_update_limits(driver->mmio.dev, &config, &limits, &limits);
	}
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);
	uint8_t flags = take_u8(&settings);

	config = (struct net_config){ .id = "eth0", .tap_name = "tap0", .mac.is_set = flags & 1 };
	config.mtu = take_u16(&settings);
	config.rx_limits = take_limits(&settings);
	config.tx_limits = take_limits(&settings);
	has_mmds = flags & 2;
	tap_refuses_offloads = flags == UINT8_MAX;
	assert_ok(mmds_configure(&mmds, &(struct mmds_config){ .address = SERVICE_ADDRESS }, &err));
	guest_run(&(struct guest_device){ open_interface, use_wire }, in);
	close_fd(&tap_wire);
}
