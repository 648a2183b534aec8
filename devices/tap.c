#include "devices/tap.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "base/cleanup.h"
#include "base/text.h"

#define TUN_PATH "/dev/net/tun"

/* What TUNSETIFF means by its errors, whose own texts would mislead. */
static const char *explain(int code)
{
	switch (code) {
	case EPERM:
		return " (it must exist, and belong to this user or group)";
	case EBUSY:
		return " (something else has it open)";
	case EINVAL:
		return " (it must have a valid name, and be a TAP with a single queue)";
	default:
		return "";
	}
}

int tap_open(const char *name, struct error *err)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
	int header_size = sizeof(struct virtio_net_hdr_v1);

	/* For these the kernel would make a name up. */
	if (!*name || strchr(name, '%') || !text_copy(request.ifr_name, IFNAMSIZ, name))
		return error_set(err, "\"%s\" is not the name of a TAP", name);

	AUTO_CLOSE int fd = open(TUN_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot open " TUN_PATH " for TAP %s", name);
	if (ioctl(fd, TUNSETIFF, &request) < 0)
		return error_errno(err, "cannot open TAP %s%s", name, explain(errno));
	if (ioctl(fd, TUNSETVNETHDRSZ, &header_size) < 0)
		return error_errno(err, "cannot set the header size of TAP %s", name);
	/* A persistent TAP keeps the offloads of its last user. */
	if (tap_set_offloads(fd, name, 0, err) < 0)
		return -1;
	return take_fd(&fd);
}

int tap_set_offloads(int fd, const char *name, unsigned int offloads, struct error *err)
{
	if (ioctl(fd, TUNSETOFFLOAD, (unsigned long)offloads) < 0)
		return error_errno(err, "cannot set the offloads of TAP %s", name);
	return 0;
}
