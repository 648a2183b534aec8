#include "guest/egress/packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <string.h>

#define ICMP_HEADER_SIZE 8
#define HOP_LIMIT 64

static const struct {
	uint8_t v4, v6;
} refusal_codes[] = {
	[PACKET_PROHIBITED] = { ICMP_PKT_FILTERED, ICMP6_DST_UNREACH_ADMIN },
	[PACKET_PORT_CLOSED] = { ICMP_PORT_UNREACH, ICMP6_DST_UNREACH_NOPORT },
	[PACKET_NO_HOST] = { ICMP_HOST_UNREACH, ICMP6_DST_UNREACH_ADDR },
};

/* RFC 1071. */
static uint32_t add_bytes(uint32_t sum, const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	return sum;
}

/* Of everything from `offset` on. ICMP over IPv4 alone leaves the addresses out. */
static void set_checksum(struct packet *packet, size_t offset, uint8_t protocol, size_t field)
{
	size_t skipped = ip_is_v4(&packet->to.address) ? IP_V4_OFFSET : 0;
	size_t length = packet->length - offset;
	uint8_t *segment = packet->bytes + offset;
	uint32_t sum = 0;

	if (protocol != IPPROTO_ICMP) {
		sum = protocol + length;
		sum = add_bytes(sum, packet->from.address.s6_addr + skipped, 16 - skipped);
		sum = add_bytes(sum, packet->to.address.s6_addr + skipped, 16 - skipped);
	}
	segment[field] = segment[field + 1] = 0;
	sum = add_bytes(sum, segment, length);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	segment[field] = ~sum >> 8;
	segment[field + 1] = ~sum;
}

/* Returns the length of the header, or 0. */
static size_t parse_ip(struct packet *packet, uint8_t *protocol)
{
	struct ip6_hdr v6;
	struct iphdr v4;

	memcpy(&v4, packet->bytes, sizeof(v4));
	memcpy(&v6, packet->bytes, sizeof(v6));
	if (v4.version == 4 && v4.ihl * 4u >= sizeof(v4) && !(ntohs(v4.frag_off) & IP_OFFMASK)) {
		packet->from.address = ip_from_v4(&v4.saddr);
		packet->to.address = ip_from_v4(&v4.daddr);
		*protocol = v4.protocol;
		return v4.ihl * 4;
	}
	if (v4.version == 6 && !ip_is_v4(&v6.ip6_src) && !ip_is_v4(&v6.ip6_dst)) {
		packet->from.address = v6.ip6_src;
		packet->to.address = v6.ip6_dst;
		*protocol = v6.ip6_nxt;
		return sizeof(v6);
	}
	return 0;
}

static bool parse_syn(struct packet *packet, size_t offset)
{
	struct tcphdr tcp;

	memcpy(&tcp, packet->bytes + offset, sizeof(tcp));

	size_t length = tcp.doff * 4;

	if (length < sizeof(tcp) || offset + length > packet->length || !tcp.syn || tcp.ack)
		return false;
	packet->from.port = ntohs(tcp.source);
	packet->to.port = ntohs(tcp.dest);
	packet->sequence = ntohl(tcp.seq);
	packet->length = offset + length;
	/* The kernel mends the length in an IPv4 header as it sends it. */
	if (!ip_is_v4(&packet->to.address))
		memcpy(packet->bytes + offsetof(struct ip6_hdr, ip6_plen),
		       &(uint16_t){ htons(length) }, sizeof(uint16_t));
	set_checksum(packet, offset, IPPROTO_TCP, offsetof(struct tcphdr, check));
	return true;
}

bool packet_parse(struct packet *packet)
{
	uint8_t protocol;
	size_t offset = parse_ip(packet, &protocol);

	if (!offset || offset + ICMP_HEADER_SIZE > packet->length)
		return false;
	packet->is_syn = protocol == IPPROTO_TCP;
	if (packet->is_syn)
		return parse_syn(packet, offset);
	if (ip_is_v4(&packet->to.address))
		return protocol == IPPROTO_ICMP && packet->bytes[offset] == ICMP_ECHO;
	return protocol == IPPROTO_ICMPV6 && packet->bytes[offset] == ICMP6_ECHO_REQUEST;
}

void packet_refuse(const struct packet *packet, enum packet_refusal why, struct packet *refusal)
{
	bool is_v4 = ip_is_v4(&packet->to.address);
	size_t offset = is_v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
	size_t quoted = MIN(packet->length, PACKET_MAX - offset - ICMP_HEADER_SIZE);
	const struct iphdr v4 = { .version = 4,
				  .ihl = sizeof(v4) / 4,
				  .ttl = HOP_LIMIT,
				  .protocol = IPPROTO_ICMP,
				  .saddr = packet->to.address.s6_addr32[3],
				  .daddr = packet->from.address.s6_addr32[3] };
	const struct ip6_hdr v6 = { .ip6_flow = htonl(6 << 28),
				    .ip6_plen = htons(ICMP_HEADER_SIZE + quoted),
				    .ip6_nxt = IPPROTO_ICMPV6,
				    .ip6_hlim = HOP_LIMIT,
				    .ip6_src = packet->to.address,
				    .ip6_dst = packet->from.address };

	*refusal = (struct packet){ .length = offset + ICMP_HEADER_SIZE + quoted,
				    .from = packet->to,
				    .to = packet->from };
	memcpy(refusal->bytes, is_v4 ? (const void *)&v4 : &v6, offset);
	refusal->bytes[offset] = is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
	refusal->bytes[offset + 1] = is_v4 ? refusal_codes[why].v4 : refusal_codes[why].v6;
	memcpy(refusal->bytes + offset + ICMP_HEADER_SIZE, packet->bytes, quoted);
	set_checksum(refusal, offset, is_v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
		     offsetof(struct icmphdr, checksum));
}
