/* Inside the lab: loopback, and the way to QEMU's user network. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/text.h"
#include "tools/lab/system.h"

/* The addresses that QEMU's user network has by default. */
#define ADDRESS "10.0.2.15"
#define NETMASK "255.255.255.0"
#define GATEWAY "10.0.2.2"
#define RESOLV_CONF "nameserver 10.0.2.3\n"

static struct sockaddr ipv4(const char *text)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text) };
	struct sockaddr address;

	memcpy(&address, &in, sizeof(address));
	return address;
}

static int control(unsigned long operation, void *argument)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return fd < 0 ? -1 : ioctl(fd, operation, argument);
}

static int configure(const char *interface, unsigned long operation, struct ifreq request)
{
	text_copy(request.ifr_name, sizeof(request.ifr_name), interface);
	return control(operation, &request);
}

static int bring_up(const char *interface, struct error *err)
{
	if (configure(interface, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP }) < 0)
		return error_errno(err, "cannot bring up %s", interface);
	return 0;
}

/* The host's file may be a link into its /run, and names servers that only the host can reach. */
static int replace_resolv_conf(struct error *err)
{
	unlink("/etc/resolv.conf");

	AUTO_CLOSE int fd = open("/etc/resolv.conf", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	if (fd < 0 || fd_write_all(fd, RESOLV_CONF, strlen(RESOLV_CONF)) < 0)
		return error_errno(err, "cannot write /etc/resolv.conf");
	return 0;
}

int network_start_loopback(struct error *err)
{
	return bring_up("lo", err);
}

int network_start(const char *interface, struct error *err)
{
	struct rtentry default_route = {
		.rt_dst = ipv4("0.0.0.0"),
		.rt_genmask = ipv4("0.0.0.0"),
		.rt_gateway = ipv4(GATEWAY),
		.rt_flags = RTF_UP | RTF_GATEWAY,
	};

	if (bring_up(interface, err) < 0)
		return -1;
	if (configure(interface, SIOCSIFADDR, (struct ifreq){ .ifr_addr = ipv4(ADDRESS) }) < 0 ||
	    configure(interface, SIOCSIFNETMASK, (struct ifreq){ .ifr_addr = ipv4(NETMASK) }) < 0 ||
	    control(SIOCADDRT, &default_route) < 0)
		return error_errno(err, "cannot configure %s", interface);
	return replace_resolv_conf(err);
}
