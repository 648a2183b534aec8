/* A compressed kernel, by the 64-bit boot protocol of Linux's Documentation/arch/x86/boot.rst. */
#include <string.h>

#include "base/checked.h"
#include "boot/x86_64/kernel.h"
#include "boot/x86_64/layout.h"

#define HEADER_OFFSET offsetof(struct boot_params, hdr)
#define PROTOCOL_MIN 0x20c /* the first to say whether there is a 64-bit entry */
#define ENTRY_64_OFFSET 0x200
#define SECTOR_SIZE 512
#define PARAGRAPH_SIZE 16
#define DEFAULT_SETUP_SECTORS 4

static int read_header(const struct image *image, struct setup_header *header, struct error *err)
{
	if (image_read(image, "its setup header", HEADER_OFFSET, header, sizeof(*header), err) < 0)
		return -1;

	/* Code follows the header, and the short jump in front of the magic number leads to it. */
	size_t size = offsetof(struct setup_header, header) + (header->jump >> 8);

	if (size < sizeof(*header))
		memset((uint8_t *)header + size, 0, sizeof(*header) - size);
	return 0;
}

static int check_header(const struct setup_header *header, struct error *err)
{
	if (header->version < PROTOCOL_MIN)
		return error_set(err,
				 "it is too old: its boot protocol is %u.%02u, not 2.12 or later",
				 header->version >> 8, header->version & 0xff);
	if (!(header->xloadflags & XLF_KERNEL_64))
		return error_set(err, "it is a 32-bit bzImage, not one for x86_64");
	if (header->syssize <= ENTRY_64_OFFSET / PARAGRAPH_SIZE)
		return error_set(err, "it is damaged: it ends before its entry point");
	if (header->pref_address < LAYOUT_FIRMWARE_END || header->pref_address > UINT32_MAX)
		return error_set(err, "it is damaged: it asks to be loaded at %#llx",
				 header->pref_address);
	return 0;
}

int bzimage_load(const struct guest_mem *mem, const struct image *image, struct kernel *kernel,
		 struct error *err)
{
	struct setup_header header;

	if (read_header(image, &header, err) < 0 || check_header(&header, err) < 0)
		return -1;

	uint64_t setup_sectors = header.setup_sects ? header.setup_sects : DEFAULT_SETUP_SECTORS;
	uint64_t offset = (1 + setup_sectors) * SECTOR_SIZE;
	uint64_t size = (uint64_t)header.syssize * PARAGRAPH_SIZE;

	/* It unpacks itself at its preferred address, wherever below that it is put. */
	*kernel = (struct kernel){
		.protocol = BOOT_LINUX,
		.entry = header.pref_address + ENTRY_64_OFFSET,
		.end = header.pref_address + MAX(size, header.init_size),
		.is_linux = true,
		.header = header,
	};
	if (image_require_ram(mem, kernel->end, err) < 0)
		return -1;
	return image_load(image, "its compressed kernel", offset, mem, header.pref_address, size,
			  err);
}
