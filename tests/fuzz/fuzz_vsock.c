/* The vsock device, between a guest's packets and the host's clients and listener. */
#include <sys/socket.h>

#include "base/unix_socket.h"
#include "devices/vsock.h"
#include "tests/fuzz/guest.h"

#define PATH "v.sock"

static int listener, peers[4];

static struct virtio_dev *open_device(void)
{
	unlink(PATH);

	struct virtio_dev *dev = vsock_open(&(struct vsock_config){ 3, PATH }, NULL, &err);

	ck_assert_msg(dev && vsock_listens_at(dev, PATH), "%s", err.message);
	return dev;
}

static void use_socket(struct driver *driver, struct input step)
{
	static uint8_t sink[256 * KIB];
	int *peer = take_choice(&step, peers);

	switch (take_u8(&step) % 6) {
	case 0:
		close_fd(peer);
		*peer = unix_connect(PATH, SOCK_NONBLOCK);
		break;
	case 1:
		close_fd(peer);
		*peer = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
		break;
	case 2:
		send(*peer, step.data, step.left, 0);
		break;
	case 3:
		recv(*peer, sink, take_u8(&step) * KIB, 0);
		break;
	case 4:
		shutdown(*peer, take_u8(&step) % 3);
		break;
	default:
		close_fd(peer);
	}
}

void fuzz_one(struct input in)
{
	next_step(&in); /* it has no settings */
	listener = unix_listen(PATH "_1");
	ck_assert(listen(listener, 1) == 0);
	memset(peers, -1, sizeof(peers));
	guest_run(&(struct guest_device){ open_device, use_socket }, in);
	ARRAY_FOR_EACH(peer, peers)
		close_fd(peer);
	close_fd(&listener);
}
