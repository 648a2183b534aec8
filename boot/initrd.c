#include "boot/initrd.h"

#include <inttypes.h>

#include "base/checked.h"
#include "boot/archive.h"
#include "boot/format.h"

/* The guest has not started, so its memory holds still. */
static int check_contents(const uint8_t *data, uint64_t size, bool for_linux, struct error *err)
{
	uint64_t padding = 0;

	while (padding < size && data[padding] == 0)
		padding++;

	enum format format = format_detect(data, size);

	if (format == FORMAT_UNKNOWN && padding < size)
		format = format_detect(data + padding, size - padding);
	if (for_linux && !format_is_initrd(format))
		return error_set(err,
				 "it is %s, and Linux takes a cpio archive in the newc format, "
				 "compressed or not, or a file system",
				 format_describe(format));
	if (archive_is_truncated(data, size))
		return error_set(err,
				 "it is truncated: the file ends at byte %" PRIu64
				 ", in the middle of an archive",
				 size);
	return 0;
}

int initrd_load(const struct guest_mem *mem, int fd, const struct initrd_rules *rules,
		struct guest_region *initrd, struct error *err)
{
	uint64_t start = align_up(rules->start, GUEST_PAGE_SIZE);
	uint64_t room = rules->end > start ? rules->end - start : 0;
	struct image image;

	if (image_open(&image, fd, err) < 0)
		return -1;
	if (image.size > room)
		return error_set(err,
				 "it is too large for the guest's memory: it has %" PRIu64
				 " bytes, and the kernel leaves room for %" PRIu64,
				 image.size, room);

	initrd->address = align_down(rules->end - image.size, GUEST_PAGE_SIZE);
	initrd->size = image.size;
	if (image_load(&image, "its contents", 0, mem, initrd->address, image.size, err) < 0)
		return -1;
	return check_contents(guest_mem_readable(mem, initrd->address, image.size), image.size,
			      rules->for_linux, err);
}
