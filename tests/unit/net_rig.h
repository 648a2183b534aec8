/* The host's network, for tests of the network device on a real TAP. */
#pragma once

#include <net/if.h>

/* A new one, with nothing in it and no way out. */
void net_rig_enter_namespace(void);
/* An ioctl on the interface of that name, which must succeed. */
void net_rig_control(const char *name, unsigned long command, struct ifreq request);
