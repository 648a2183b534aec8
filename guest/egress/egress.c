#include "guest/egress/egress.h"

#include <fcntl.h>
#include <sched.h>

#include "base/cleanup.h"
#include "guest/egress/dns.h"
#include "guest/egress/link.h"
#include "guest/egress/outbound.h"

/* The sockets keep the namespace alive. */
static int furnish_outside(struct loop *loop, egress_dialler *dial, int inside_fd,
			   struct error *err)
{
	if (link_make_outside(inside_fd, err) < 0 || dns_start(loop, err) < 0)
		return -1;
	return outbound_start(loop, dial, err);
}

int egress_start(struct loop *loop, egress_dialler *dial, struct error *err)
{
	AUTO_CLOSE int inside_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	if (inside_fd < 0 || unshare(CLONE_NEWNET) < 0)
		return error_errno(err, "cannot make a network namespace");

	int result = furnish_outside(loop, dial, inside_fd, err);

	if (setns(inside_fd, CLONE_NEWNET) < 0)
		return error_errno(err, "cannot return to the guest's network namespace");
	return result < 0 ? -1 : link_configure_inside(err);
}
