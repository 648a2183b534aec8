#include "tests/fuzz/tap.h"

#include <sys/socket.h>

#include "tests/fuzz/fuzz.h"

int tap_wire = -1;
bool tap_refuses_offloads;

int tap_open(const char *name, struct error *error)
{
	int ends[2];

	ck_assert(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
	close_fd(&tap_wire);
	tap_wire = ends[0];
	return ends[1];
}

int tap_set_offloads(int fd, const char *name, unsigned int offloads, struct error *error)
{
	return tap_refuses_offloads ? error_set(error, "cannot set the offloads") : 0;
}
