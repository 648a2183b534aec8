/*
 * Usage: api-floor [--filtered] PATH
 *
 * The least that answers one request on a Unix socket, if asked under the monitor's first filter.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "jailer/confine.h"

int main(int argc, char **argv)
{
	static const char reply[] = "HTTP/1.1 204 \r\n\r\n";
	struct sockaddr_un address = { AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	char request[256];
	struct error err;

	if (argc < 2 ||
	    !memccpy(address.sun_path, argv[argc - 1], '\0', sizeof(address.sun_path)) ||
	    bind(listener, &address, sizeof(address)) < 0 || listen(listener, 1) < 0)
		return EXIT_FAILURE;
	if (argc > 2 && confine_thread(CONFINE_CONTROL_SETUP, &err) < 0)
		return EXIT_FAILURE;

	int client = accept4(listener, NULL, NULL, 0);

	return read(client, request, sizeof(request)) < 0 ||
	       write(client, reply, strlen(reply)) < 0;
}
