/*
 * An address in 198.18.0.0/16 for each name that the guest has asked about. The table is in the
 * guest's memory, so an address that a program has kept still works after a restore. When all of
 * them are in use, the oldest is given out again.
 */
#pragma once

#include "base/ip_address.h"

/* False if there is no memory. */
MUST_CHECK bool names_address_of(const char *name, struct in6_addr *address);
/* NULL if the address was not given out. */
const char *names_name_of(const struct in6_addr *address);
