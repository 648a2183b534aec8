#include "tests/unit/net_rig.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "tests/unit/unit.h"

void net_rig_enter_namespace(void)
{
	ck_assert_msg(unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0,
		      "cannot make a network namespace: %s", strerror(errno));
	/* IPv6 would send frames of its own. */
	ck_assert(!file_write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", "1") ||
		  errno == ENOENT);
}

void net_rig_control(const char *name, unsigned long command, struct ifreq request)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

	text_copy(request.ifr_name, IFNAMSIZ, name);
	ck_assert_msg(ioctl(fd, command, &request) == 0, "%#lx: %s", command, strerror(errno));
}
