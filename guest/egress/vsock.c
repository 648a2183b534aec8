/* Joins the guest's network to the host, over vsock. egress.h declares it. */
#include <fcntl.h>

#include "base/fd.h"
#include "guest/egress/egress.h"
#include "guest/egress/link.h"
#include "guest/egress/protocol.h"
#include "guest/host_link.h"

#define WIDE_WINDOW (2 * MIB)

const char egress_resolv_conf[] = "nameserver " LINK_ROUTER_V4 "\n";

static int dial_gateway(bool wide)
{
	return host_link_dial(EGRESS_VSOCK_PORT, SOCK_NONBLOCK, wide ? WIDE_WINDOW : 0);
}

static void accept_host(struct listener *listener)
{
	int fd = host_link_accept(listener, SOCK_NONBLOCK);

	if (fd >= 0)
		egress_serve_inbound(listener->watch.loop, fd);
}

/* An image's own may be a dangling link, or have search domains, under which every name exists. */
static int write_resolv_conf(struct error *err)
{
	unlink(EGRESS_RESOLV_CONF);

	AUTO_CLOSE int fd =
		open(EGRESS_RESOLV_CONF, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd < 0 || fd_write_all(fd, egress_resolv_conf, sizeof(egress_resolv_conf) - 1) < 0)
		return error_errno(err, "cannot write " EGRESS_RESOLV_CONF);
	return 0;
}

int egress_start_on_vsock(struct loop *loop, struct error *err)
{
	static struct listener listener;

	if (egress_start(loop, dial_gateway, err) < 0 ||
	    host_link_listen(&listener, loop, EGRESS_VSOCK_PORT, accept_host, err) < 0)
		return -1;
	return write_resolv_conf(err);
}
