#include "boot/image.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/fd.h"

int image_open(struct image *image, int fd, struct error *err)
{
	struct stat info;

	if (fstat(fd, &info) < 0)
		return error_errno(err, "cannot tell its size");
	if (!S_ISREG(info.st_mode))
		return error_set(err, "it is not a regular file");
	if (info.st_size == 0)
		return error_set(err, "it is empty");

	*image = (struct image){ .fd = fd, .size = (uint64_t)info.st_size };
	return image_read(image, "its header", 0, image->head, MIN(image->size, IMAGE_HEAD_SIZE),
			  err);
}

static int truncated(uint64_t size, const char *part, struct error *err)
{
	return error_set(err, "it is truncated: the file ends at byte %" PRIu64 ", short of %s",
			 size, part);
}

int image_require(const struct image *image, const char *part, uint64_t offset, uint64_t length,
		  struct error *err)
{
	return range_fits(offset, length, image->size) ? 0 : truncated(image->size, part, err);
}

int image_read(const struct image *image, const char *part, uint64_t offset, void *data,
	       uint64_t length, struct error *err)
{
	if (image_require(image, part, offset, length, err) < 0)
		return -1;

	ssize_t count = fd_pread_all(image->fd, data, length, offset);

	if (count < 0)
		return error_errno(err, "cannot read %s", part);
	if ((uint64_t)count < length)
		return truncated(offset + (uint64_t)count, part, err);
	return 0;
}

int image_load(const struct image *image, const char *part, uint64_t offset,
	       const struct guest_mem *mem, uint64_t address, uint64_t length, struct error *err)
{
	void *data = guest_mem_writable(mem, address, length);

	if (!data)
		return error_set(err, "%s at %#" PRIx64 " is outside the guest's memory", part,
				 address);
	return image_read(image, part, offset, data, length, err);
}

int image_require_ram(const struct guest_mem *mem, uint64_t end, struct error *err)
{
	const struct guest_region *ram = &mem->regions[0];

	if (end <= ram->address + ram->size)
		return 0;
	return error_set(err,
			 "it is too large for the guest's memory: it needs %" PRIu64
			 " MiB in one piece, and there are %" PRIu64 " MiB",
			 div_round_up(end - ram->address, MIB), ram->size / MIB);
}
