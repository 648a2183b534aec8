#include "boot/initrd.h"

#include <inttypes.h>

#include "base/checked.h"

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
	return image_load(&image, "its contents", 0, mem, initrd->address, image.size, err);
}
