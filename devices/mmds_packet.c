#include "devices/mmds_packet.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <string.h>

#include "base/iov.h"

#define VLAN_TAG_SIZE 4
#define ADDRESS_SIZE sizeof(uint32_t)

static const uint8_t service_mac[ETH_ALEN] = { 0x06, 0x01, 0x23, 0x45, 0x67, 0x01 };

static uint16_t load_be16(const uint8_t *bytes)
{
	return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static uint32_t load_be32(const uint8_t *bytes)
{
	return (uint32_t)load_be16(bytes) << 16 | load_be16(bytes + 2);
}

static struct arphdr arp_header(uint16_t operation)
{
	return (struct arphdr){ htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, ADDRESS_SIZE,
				htons(operation) };
}

/* From the guest. */

/* Linux strips any number of tags for VLAN 0, and treats what is left as if it had none. */
bool mmds_packet_is_for(uint32_t address, const uint8_t *start, size_t length,
			size_t checksum_offset)
{
	/* What comes after a checksum that is yet to be written cannot be relied on. */
	size_t known = MIN(length, checksum_offset);

	for (size_t at = ETH_HLEN; at <= known; at += VLAN_TAG_SIZE) {
		uint16_t type = load_be16(start + at - sizeof(type));

		if (type == ETH_P_8021Q || type == ETH_P_8021AD)
			continue;
		if (type != ETH_P_IP && type != ETH_P_ARP)
			return false;
		at += type == ETH_P_IP ? offsetof(struct iphdr, daddr) :
					 offsetof(struct ether_arp, arp_tpa);
		return at + ADDRESS_SIZE > known || load_be32(start + at) == address;
	}
	return true;
}

static enum mmds_packet_kind parse_arp(uint32_t address, struct iov_cursor packet,
				       struct mmds_flow *flow)
{
	struct arphdr request = arp_header(ARPOP_REQUEST);
	struct ether_arp arp;

	if (!iov_read(&packet, &arp, sizeof(arp)))
		return MMDS_PACKET_MALFORMED;
	if (memcmp(&arp.ea_hdr, &request, sizeof(request)) != 0 ||
	    load_be32(arp.arp_tpa) != address)
		return MMDS_PACKET_OTHER;
	memcpy(flow->guest_mac, arp.arp_sha, ETH_ALEN);
	flow->guest_address = load_be32(arp.arp_spa);
	return MMDS_PACKET_ARP_REQUEST;
}

static uint16_t find_mss(struct iov_cursor options)
{
	uint8_t kind, length, value[2];

	while (iov_read(&options, &kind, 1) && kind != TCPOPT_EOL) {
		if (kind == TCPOPT_NOP)
			continue;
		if (!iov_read(&options, &length, 1) || length < 2)
			break;
		if (kind == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG)
			return iov_read(&options, value, sizeof(value)) ? load_be16(value) : 0;
		iov_skip(&options, length - 2);
	}
	return 0;
}

/* Takes what a header has beyond its fixed part. False if its stated length is impossible. */
static bool take_options(struct iov_cursor *packet, size_t words, size_t fixed_size,
			 struct iov_cursor *options)
{
	if (4 * words < fixed_size || 4 * words - fixed_size > packet->left)
		return false;
	*options = iov_take(packet, 4 * words - fixed_size);
	return true;
}

static enum mmds_packet_kind parse_tcp(struct iov_cursor packet, struct mmds_flow *flow,
				       struct mmds_segment *segment)
{
	struct iov_cursor options;
	struct iovec data = { 0 };
	struct tcphdr tcp;

	if (!iov_read(&packet, &tcp, sizeof(tcp)) ||
	    !take_options(&packet, tcp.th_off, sizeof(tcp), &options))
		return MMDS_PACKET_MALFORMED;
	iov_export(packet, &data, 1);
	flow->guest_port = ntohs(tcp.th_sport);
	flow->service_port = ntohs(tcp.th_dport);
	*segment = (struct mmds_segment){
		.sequence = ntohl(tcp.th_seq),
		.ack = ntohl(tcp.th_ack),
		.flags = tcp.th_flags,
		.window = ntohs(tcp.th_win),
		.mss = find_mss(options),
		.data = data.iov_base,
		.length = data.iov_len,
	};
	return MMDS_PACKET_TCP;
}

static enum mmds_packet_kind parse_ip(uint32_t address, struct iov_cursor rest,
				      struct mmds_flow *flow, struct mmds_segment *segment)
{
	struct iov_cursor packet = rest, options;
	struct iphdr ip;

	if (!iov_read(&rest, &ip, sizeof(ip)) || ip.version != IPVERSION ||
	    ntohs(ip.tot_len) < sizeof(ip) || ntohs(ip.tot_len) > packet.left)
		return MMDS_PACKET_MALFORMED;
	/* The frame may be padded. */
	packet = iov_take(&rest, ntohs(ip.tot_len) - sizeof(ip));
	if (!take_options(&packet, ip.ihl, sizeof(ip), &options))
		return MMDS_PACKET_MALFORMED;
	if (ip.protocol != IPPROTO_TCP || ntohl(ip.daddr) != address ||
	    ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK))
		return MMDS_PACKET_OTHER;
	flow->guest_address = ntohl(ip.saddr);
	return parse_tcp(packet, flow, segment);
}

enum mmds_packet_kind mmds_packet_parse(uint32_t address, const uint8_t *frame, size_t length,
					struct mmds_flow *flow, struct mmds_segment *segment)
{
	struct iovec whole = { (void *)frame, length };
	struct iov_cursor rest = iov_cursor(&whole, 1);
	struct ethhdr ethernet;

	if (!iov_read(&rest, &ethernet, sizeof(ethernet)))
		return MMDS_PACKET_MALFORMED;
	memcpy(flow->guest_mac, ethernet.h_source, ETH_ALEN);
	switch (ntohs(ethernet.h_proto)) {
	case ETH_P_ARP:
		return parse_arp(address, rest, flow);
	case ETH_P_IP:
		return parse_ip(address, rest, flow, segment);
	default:
		return MMDS_PACKET_OTHER;
	}
}

/* To the guest. */

/* Returns the end of what it wrote. */
static uint8_t *write_ethernet(uint8_t *frame, const struct mmds_flow *flow, uint16_t type)
{
	struct ethhdr ethernet = { .h_proto = htons(type) };

	memcpy(ethernet.h_dest, flow->guest_mac, ETH_ALEN);
	memcpy(ethernet.h_source, service_mac, ETH_ALEN);
	return mempcpy(frame, &ethernet, sizeof(ethernet));
}

size_t mmds_packet_write_arp_reply(uint8_t *frame, uint32_t address, const struct mmds_flow *flow)
{
	struct ether_arp arp = { .ea_hdr = arp_header(ARPOP_REPLY) };
	uint32_t sender = htonl(address), target = htonl(flow->guest_address);

	memcpy(arp.arp_sha, service_mac, ETH_ALEN);
	memcpy(arp.arp_spa, &sender, ADDRESS_SIZE);
	memcpy(arp.arp_tha, flow->guest_mac, ETH_ALEN);
	memcpy(arp.arp_tpa, &target, ADDRESS_SIZE);
	memcpy(write_ethernet(frame, flow, ETH_P_ARP), &arp, sizeof(arp));
	return ETH_HLEN + sizeof(arp);
}

/* RFC 1071, of the bytes and of what `sum` holds already. */
static uint16_t checksum(uint32_t sum, const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return htons((uint16_t)~sum);
}

static uint8_t *write_ip(uint8_t *packet, uint32_t address, const struct mmds_flow *flow,
			 size_t tcp_length)
{
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = sizeof(ip) / 4,
		.tot_len = htons((uint16_t)(sizeof(ip) + tcp_length)),
		.ttl = 1, /* so that a guest which routes does not pass it on */
		.protocol = IPPROTO_TCP,
		.saddr = htonl(address),
		.daddr = htonl(flow->guest_address),
	};

	memcpy(packet, &ip, sizeof(ip));
	ip.check = checksum(0, packet, sizeof(ip));
	return mempcpy(packet, &ip, sizeof(ip));
}

size_t mmds_packet_write_tcp(uint8_t *frame, uint32_t address, const struct mmds_flow *flow,
			     const struct mmds_segment *segment)
{
	uint8_t option[] = { TCPOPT_MAXSEG, TCPOLEN_MAXSEG, segment->mss >> 8,
			     segment->mss & 0xff };
	size_t option_length = segment->mss ? sizeof(option) : 0;
	size_t length = sizeof(struct tcphdr) + option_length + segment->length;
	struct tcphdr tcp = {
		.th_sport = htons(flow->service_port),
		.th_dport = htons(flow->guest_port),
		.th_seq = htonl(segment->sequence),
		.th_ack = htonl(segment->ack),
		.th_off = (sizeof(tcp) + option_length) / 4,
		.th_flags = segment->flags,
		.th_win = htons(segment->window),
	};
	uint8_t *start = write_ip(write_ethernet(frame, flow, ETH_P_IP), address, flow, length);
	uint8_t *data = mempcpy(mempcpy(start, &tcp, sizeof(tcp)), option, option_length);
	uint32_t sum = IPPROTO_TCP + (uint32_t)length;

	if (segment->length)
		memcpy(data, segment->data, segment->length);
	/* The sum also covers the two addresses, with which the IP header ends. */
	tcp.th_sum = checksum(sum, start - 2 * ADDRESS_SIZE, 2 * ADDRESS_SIZE + length);
	memcpy(start, &tcp, sizeof(tcp));
	return ETH_HLEN + sizeof(struct iphdr) + length;
}
