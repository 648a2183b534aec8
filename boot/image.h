/* A kernel or initrd file. Nothing in it is believed, and it may shrink while it is read. */
#pragma once

#include "boot/boot.h"

/* Enough of a file's start to tell what it is, and to hold the header of any kernel. */
#define IMAGE_HEAD_SIZE 2048

/* Errors say what is wrong and leave out the file's name, which the caller puts in front. */
struct image {
	int fd;
	uint64_t size;
	uint8_t head[IMAGE_HEAD_SIZE]; /* padded with zeroes */
};

/* Borrows the descriptor. Refuses anything but a regular file that is not empty. */
MUST_CHECK int image_open(struct image *image, int fd, struct error *err);

/* Fails as truncated unless the file holds all of `part`, such as "its header". */
MUST_CHECK int image_require(const struct image *image, const char *part, uint64_t offset,
			     uint64_t length, struct error *err);
MUST_CHECK int image_read(const struct image *image, const char *part, uint64_t offset, void *data,
			  uint64_t length, struct error *err);
/* The same, into guest memory that is still zero. */
MUST_CHECK int image_load(const struct image *image, const char *part, uint64_t offset,
			  const struct guest_mem *mem, uint64_t address, uint64_t length,
			  struct error *err);

/* Fails as too large unless the first region of RAM reaches up to `end`. */
MUST_CHECK int image_require_ram(const struct guest_mem *mem, uint64_t end, struct error *err);
