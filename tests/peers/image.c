/* Opens an image as a new sandbox does, on a host that could not run one, and prints its id. */
#include <stdio.h>

#include "sandbox/image/image.h"
#include "sandbox/record.h"

int main(int argc, char **argv)
{
	AUTO_ENTRY struct entry image = { 0 };
	struct error err = { .message = "usage: image NAME" };

	if (argc != 2 || image_open(&image, argv[1], &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return EXIT_FAILURE;
	}
	puts(record_text(image.record, "id"));
	return EXIT_SUCCESS;
}
