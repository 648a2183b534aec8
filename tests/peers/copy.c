/* The host's end of a copy, with whatever listens on a Unix socket. It prints the totals. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/unix_socket.h"
#include "sandbox/copy.h"

int main(int argc, char **argv)
{
	struct copy_totals totals;
	struct error error;

	if (argc < 5)
		errx(EXIT_FAILURE, "usage: copy SOCKET in|out FROM TO [OWNER]");

	int fd = unix_connect(argv[1], 0);

	if (fd < 0)
		err(EXIT_FAILURE, "cannot connect to %s", argv[1]);

	int result = text_equal(argv[2], "in") ?
			     copy_to_guest(fd, argv[3], argv[4], argv[5], &totals, &error) :
			     copy_from_guest(fd, argv[3], argv[4], &totals, &error);

	if (result < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", totals.directories,
	       totals.files, totals.links, totals.skipped, totals.bytes);
	return EXIT_SUCCESS;
}
