#include "guest/egress/link.h"

#include <fcntl.h>
#include <net/if.h>
#include <string.h>

#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "base/fd.h"
#include "base/ip_address.h"

#define LOOPBACK_INDEX 1
/* When the two ends have the same index, the kernel takes up to a second to see their carrier. */
#define INSIDE_INDEX (LINK_OUTSIDE_INDEX - 1)
#define MTU 65520

#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

/* Without ARP, a frame is sent to its sender's own address. So both ends have this one. */
static const uint8_t mac_address[] = { 0x02, 'h', 'u', 't', 'c', 'h' };

static const struct family {
	uint8_t number;
	uint8_t prefix;
	const char *guest;
	const char *router;
} families[] = {
	{ AF_INET, 30, LINK_GUEST_V4, LINK_ROUTER_V4 },
	{ AF_INET6, 126, LINK_GUEST_V6, LINK_ROUTER_V6 },
};

/* Every address is local outside, but none is to answer a ping. Each datagram is refused. */
static const char *const outside_settings[][2] = {
	{ "/proc/sys/net/ipv4/icmp_echo_ignore_all", "1" },
	{ "/proc/sys/net/ipv6/icmp/echo_ignore_all", "1" },
	{ "/proc/sys/net/ipv4/icmp_ratemask", "0" },
	{ "/proc/sys/net/ipv6/icmp/ratemask", "\n" },
};

/* Those of this file are all of a fixed size, which fits. */
struct message {
	struct nlmsghdr header;
	uint8_t body[256];
};

static void *put_bytes(struct message *message, const void *data, size_t length)
{
	void *place = (uint8_t *)message + message->header.nlmsg_len;

	message->header.nlmsg_len += NLMSG_ALIGN(length);
	return memcpy(place, data, length);
}

static void begin(struct message *message, uint16_t type, uint16_t flags, const void *head,
		  size_t length)
{
	*message = (struct message){ { NLMSG_HDRLEN, type, NLM_F_REQUEST | NLM_F_ACK | flags } };
	put_bytes(message, head, length);
}

static struct rtattr *open_nest(struct message *message, uint16_t type)
{
	return put_bytes(message, &(struct rtattr){ .rta_type = type }, sizeof(struct rtattr));
}

static void close_nest(struct message *message, struct rtattr *nest)
{
	nest->rta_len = (uint8_t *)message + message->header.nlmsg_len - (uint8_t *)nest;
}

static void put(struct message *message, uint16_t type, const void *data, size_t length)
{
	open_nest(message, type)->rta_len = RTA_LENGTH(length);
	put_bytes(message, data, length);
}

static void put_u32(struct message *message, uint16_t type, uint32_t value)
{
	put(message, type, &value, sizeof(value));
}

static void put_address(struct message *message, uint16_t type, const char *text)
{
	struct in6_addr address;

	if (ip_parse(text, &address)) {
		size_t offset = ip_is_v4(&address) ? IP_V4_OFFSET : 0;

		put(message, type, address.s6_addr + offset, sizeof(address) - offset);
	}
}

static int submit(int fd, struct message *message)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	if (write(fd, message, message->header.nlmsg_len) < 0 ||
	    read(fd, &reply, sizeof(reply)) < 0)
		return -1;
	errno = -reply.body.error;
	return errno ? -1 : 0;
}

static void put_end(struct message *message, const char *name)
{
	put(message, IFLA_IFNAME, name, strlen(name) + 1);
	put(message, IFLA_ADDRESS, mac_address, sizeof(mac_address));
	put_u32(message, IFLA_MTU, MTU);
}

static int make_pair(int fd, int inside_namespace_fd)
{
	const struct ifinfomsg outside = { .ifi_index = LINK_OUTSIDE_INDEX };
	const struct ifinfomsg inside = { .ifi_index = INSIDE_INDEX };
	struct message message;

	begin(&message, RTM_NEWLINK, CREATE, &outside, sizeof(outside));
	put_end(&message, "guest");

	struct rtattr *info = open_nest(&message, IFLA_LINKINFO);

	put(&message, IFLA_INFO_KIND, "veth", sizeof("veth"));

	struct rtattr *data = open_nest(&message, IFLA_INFO_DATA);
	struct rtattr *peer = open_nest(&message, VETH_INFO_PEER);

	put_bytes(&message, &inside, sizeof(inside));
	put_end(&message, "eth0");
	put_u32(&message, IFLA_NET_NS_FD, inside_namespace_fd);
	close_nest(&message, peer);
	close_nest(&message, data);
	close_nest(&message, info);
	return submit(fd, &message);
}

static int set_flags(int fd, int index, unsigned int flags)
{
	const struct ifinfomsg link = { .ifi_index = index,
					.ifi_flags = flags,
					.ifi_change = flags };
	struct message message;

	begin(&message, RTM_SETLINK, 0, &link, sizeof(link));
	return submit(fd, &message);
}

/* With a link-local address, it would keep waking an idle guest to look for routers. */
static int raise_end(int fd, int index)
{
	const struct ifinfomsg link = { .ifi_index = index };
	struct message message;

	begin(&message, RTM_SETLINK, 0, &link, sizeof(link));

	struct rtattr *per_family = open_nest(&message, IFLA_AF_SPEC);
	struct rtattr *v6 = open_nest(&message, AF_INET6);

	put(&message, IFLA_INET6_ADDR_GEN_MODE, &(uint8_t){ IN6_ADDR_GEN_MODE_NONE }, 1);
	close_nest(&message, v6);
	close_nest(&message, per_family);
	return submit(fd, &message) < 0 ? -1 : set_flags(fd, index, IFF_UP | IFF_NOARP);
}

static int add_address(int fd, const struct family *family, int index, const char *text)
{
	const struct ifaddrmsg address = { family->number, family->prefix, IFA_F_NODAD,
					   RT_SCOPE_UNIVERSE, index };
	struct message message;

	begin(&message, RTM_NEWADDR, CREATE, &address, sizeof(address));
	put_address(&message, IFA_LOCAL, text);
	return submit(fd, &message);
}

/* With no router, every address that has no route of its own is local. */
static int add_default_route(int fd, const struct family *family, const char *router)
{
	const struct rtmsg route = {
		.rtm_family = family->number,
		.rtm_table = RT_TABLE_MAIN,
		.rtm_protocol = RTPROT_STATIC,
		.rtm_scope = router ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST,
		.rtm_type = router ? RTN_UNICAST : RTN_LOCAL,
	};
	struct message message;

	begin(&message, RTM_NEWROUTE, CREATE, &route, sizeof(route));
	put_u32(&message, RTA_OIF, router ? INSIDE_INDEX : LOOPBACK_INDEX);
	if (router)
		put_address(&message, RTA_GATEWAY, router);
	return submit(fd, &message);
}

static int open_netlink(void)
{
	return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
}

int link_make_outside(int inside_namespace_fd, struct error *err)
{
	AUTO_CLOSE int fd = open_netlink();

	if (fd < 0 || make_pair(fd, inside_namespace_fd) < 0 ||
	    set_flags(fd, LOOPBACK_INDEX, IFF_UP) < 0 || raise_end(fd, LINK_OUTSIDE_INDEX) < 0)
		return error_errno(err, "cannot make eth0");
	ARRAY_FOR_EACH(family, families)
		if (add_address(fd, family, LINK_OUTSIDE_INDEX, family->router) < 0 ||
		    add_default_route(fd, family, NULL) < 0)
			return error_errno(err, "cannot set up the router at %s", family->router);
	ARRAY_FOR_EACH(setting, outside_settings)
		if (file_write_text(AT_FDCWD, (*setting)[0], (*setting)[1]) < 0)
			return error_errno(err, "cannot write %s", (*setting)[0]);
	return 0;
}

int link_configure_inside(struct error *err)
{
	AUTO_CLOSE int fd = open_netlink();

	if (fd < 0 || raise_end(fd, INSIDE_INDEX) < 0)
		return error_errno(err, "cannot bring eth0 up");
	ARRAY_FOR_EACH(family, families)
		if (add_address(fd, family, INSIDE_INDEX, family->guest) < 0 ||
		    add_default_route(fd, family, family->router) < 0)
			return error_errno(err, "cannot give eth0 the address %s", family->guest);
	return 0;
}
