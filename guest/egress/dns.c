/* RFC 1035, section 4.1. */
#include "guest/egress/dns.h"

#include <arpa/nameser.h>
#include <ctype.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "guest/egress/names.h"

#define NAME_TEXT_SIZE 254
#define TTL_S 60

struct PACKED question_tail {
	uint16_t type, class;
};

struct PACKED answer {
	uint16_t name; /* as a pointer to the question's */
	struct question_tail tail;
	uint32_t ttl_s;
	uint16_t length;
	uint32_t address;
};

/* Returns the offset of what follows it, or 0. The text is left empty unless it is a host name. */
static size_t read_name(const uint8_t *message, size_t length, char name[NAME_TEXT_SIZE])
{
	size_t offset = sizeof(HEADER), used = 0;
	bool is_host_name = true;

	while (offset < length && message[offset]) {
		size_t label = message[offset++];

		if (used)
			name[used++] = '.';
		if (label > NS_MAXLABEL || label > length - offset ||
		    used + label >= NAME_TEXT_SIZE)
			return 0;
		for (; label; label--) {
			uint8_t c = message[offset++];

			is_host_name &= isalnum(c) || c == '-' || c == '_';
			name[used++] = (char)(isupper(c) ? c - 'A' + 'a' : c);
		}
	}
	name[is_host_name ? used : 0] = '\0';
	return offset < length ? offset + 1 : 0;
}

static bool find_address(const char *name, struct in6_addr *address)
{
	const char *dot = strrchr(name, '.');

	if (text_equal(dot ? dot + 1 : name, "localhost"))
		return ip_parse("127.0.0.1", address);
	return names_address_of(name, address);
}

size_t dns_answer(uint8_t message[DNS_MESSAGE_MAX], size_t length)
{
	struct answer answer = { .name = htons(NS_CMPRSFLGS << 8 | sizeof(HEADER)),
				 .ttl_s = htonl(TTL_S),
				 .length = htons(sizeof(answer.address)) };
	char name[NAME_TEXT_SIZE];
	struct in6_addr address;
	HEADER query;

	if (length < sizeof(query))
		return 0;
	memcpy(&query, message, sizeof(query));
	if (query.qr)
		return 0;

	HEADER reply = { .id = query.id, .qr = 1, .opcode = query.opcode, .rd = query.rd, .ra = 1 };
	size_t end = read_name(message, length, name);

	if (query.opcode != ns_o_query || ntohs(query.qdcount) != 1 || !end ||
	    length - end < sizeof(answer.tail)) {
		reply.rcode = query.opcode == ns_o_query ? ns_r_formerr : ns_r_notimpl;
		memcpy(message, &reply, sizeof(reply));
		return sizeof(reply);
	}
	memcpy(&answer.tail, message + end, sizeof(answer.tail));
	end += sizeof(answer.tail);
	reply.qdcount = htons(1);

	bool wants_address =
		ntohs(answer.tail.type) == ns_t_a && ntohs(answer.tail.class) == ns_c_in;

	if (!*name) {
		reply.rcode = ns_r_nxdomain;
	} else if (wants_address && !find_address(name, &address)) {
		reply.rcode = ns_r_servfail;
	} else if (wants_address) {
		reply.ancount = htons(1);
		answer.address = address.s6_addr32[3];
		memcpy(message + end, &answer, sizeof(answer));
		end += sizeof(answer);
	}
	memcpy(message, &reply, sizeof(reply));
	return end;
}

/* The control message that says where a query went makes the answer come from there. */
static void on_query(struct watch *watch, uint32_t events)
{
	_Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	uint8_t bytes[DNS_MESSAGE_MAX];
	struct iovec data = { bytes, sizeof(bytes) };
	struct sockaddr_in6 client;
	struct msghdr message = { &client, sizeof(client), &data, 1, control, sizeof(control) };
	ssize_t length = recvmsg(watch->fd, &message, 0);

	data.iov_len = dns_answer(bytes, MAX(length, 0));
	if (data.iov_len)
		sendmsg(watch->fd, &message, 0);
}

int dns_start(struct loop *loop, struct error *err)
{
	const struct sockaddr_in6 any = { .sin6_family = AF_INET6,
					  .sin6_port = htons(NS_DEFAULTPORT) };
	AUTO_CLOSE int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	static struct watch queries;
	const int on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, &on, sizeof(on)) < 0 ||
	    bind(fd, (const struct sockaddr *)&any, sizeof(any)) < 0 ||
	    watch_start(&queries, loop, fd, EPOLLIN, on_query) < 0)
		return error_errno(err, "cannot serve DNS");
	take_fd(&fd);
	return 0;
}
