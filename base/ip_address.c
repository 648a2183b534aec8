#include "base/ip_address.h"

#include <arpa/inet.h>
#include <string.h>

struct in6_addr ip_from_v4(const void *four_bytes)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };

	memcpy(address.s6_addr + IP_V4_OFFSET, four_bytes, sizeof(struct in_addr));
	return address;
}

bool ip_parse(const char *text, struct in6_addr *address)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, address) == 1;
	*address = ip_from_v4(&v4);
	return true;
}

const char *ip_format(const struct in6_addr *address, char text[IP_TEXT_SIZE])
{
	if (ip_is_v4(address))
		inet_ntop(AF_INET, address->s6_addr + IP_V4_OFFSET, text, IP_TEXT_SIZE);
	else
		inet_ntop(AF_INET6, address, text, IP_TEXT_SIZE);
	return text;
}

socklen_t ip_to_socket_address(const struct in6_addr *address, uint16_t port,
			       union ip_socket_address *result)
{
	if (ip_is_v4(address)) {
		result->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&result->v4.sin_addr, address->s6_addr + IP_V4_OFFSET,
		       sizeof(struct in_addr));
		return sizeof(result->v4);
	}
	result->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					    .sin6_port = htons(port),
					    .sin6_addr = *address };
	return sizeof(result->v6);
}
