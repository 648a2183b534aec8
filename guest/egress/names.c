#include "guest/egress/names.h"

#include <stdlib.h>

#include "base/text.h"

#define FIRST_ADDRESS 0xc6120001u
#define NAMES_MAX 0xfffeu

static char *names[NAMES_MAX];
static size_t next_index;

static size_t find(const char *name)
{
	for (size_t i = 0; i < NAMES_MAX && names[i]; i++)
		if (text_equal(names[i], name))
			return i;
	return NAMES_MAX;
}

bool names_address_of(const char *name, struct in6_addr *address)
{
	size_t index = find(name);

	if (index == NAMES_MAX) {
		char *copy = strdup(name);

		if (!copy)
			return false;
		index = next_index;
		next_index = (next_index + 1) % NAMES_MAX;
		free(names[index]);
		names[index] = copy;
	}
	*address = ip_from_v4(&(uint32_t){ htonl(FIRST_ADDRESS + index) });
	return true;
}

const char *names_name_of(const struct in6_addr *address)
{
	uint32_t index = ntohl(address->s6_addr32[3]) - FIRST_ADDRESS;

	return ip_is_v4(address) && index < NAMES_MAX ? names[index] : NULL;
}
