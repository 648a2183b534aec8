/*
 * Linux's Documentation/arch/arm64/booting.rst. The kernel goes at the start of the memory that the
 * guest is told of, the device tree at the end of the first region, and the initrd just below that.
 */
#include "boot/boot.h"

#include <endian.h>
#include <string.h>

#include "base/checked.h"
#include "boot/aarch64/device_tree.h"
#include "boot/aarch64/layout.h"
#include "boot/cmdline.h"
#include "boot/format.h"
#include "boot/initrd.h"

#define FLAG_BIG_ENDIAN BIT(0)
#define TEXT_OFFSET_MAX (2 * MIB)
/* The kernel may map this much around its device tree, and all of it has to be ordinary RAM. */
#define TREE_BLOCK_SIZE (2 * MIB)
/* The initrd must share an aligned window of this size with the kernel. */
#define INITRD_WINDOW_SIZE (32 * GIB)

/* B, and the bits of its distance in instructions when that is positive. */
#define BRANCH_OPCODE 0x14000000
#define BRANCH_FORWARD_MASK 0x01ffffff

#define PE_SIGNATURE "PE\0"

struct image_header {
	uint32_t code[2];
	uint64_t text_offset;
	uint64_t image_size; /* in memory; 0 before Linux 3.17 */
	uint64_t flags;
	uint64_t reserved[3];
	uint32_t magic;
	uint32_t pe_offset;
};

struct pe_header {
	char signature[sizeof(PE_SIGNATURE)];
	uint16_t machine;
	uint16_t section_count;
	uint32_t unused[3];
	uint16_t optional_header_size;
	uint16_t characteristics;
};

struct pe_section {
	char name[8];
	uint32_t memory_size, address;
	uint32_t file_size, file_offset;
	uint32_t unused[4];
};

/* The Image's own header does not say how long the file is, but that of its EFI stub does. */
static int check_whole(const struct image *image, uint64_t pe_offset, struct error *err)
{
	struct pe_header pe;
	struct pe_section section;

	if (!pe_offset || memcmp(image->head, "MZ", 2))
		return 0;
	if (image_read(image, "its EFI header", pe_offset, &pe, sizeof(pe), err) < 0)
		return -1;
	if (memcmp(pe.signature, PE_SIGNATURE, sizeof(pe.signature)))
		return 0;

	uint64_t offset = pe_offset + sizeof(pe) + le16toh(pe.optional_header_size);

	for (unsigned int i = 0; i < le16toh(pe.section_count); i++, offset += sizeof(section))
		if (image_read(image, "its sections", offset, &section, sizeof(section), err) < 0 ||
		    image_require(image, "a section", le32toh(section.file_offset),
				  le32toh(section.file_size), err) < 0)
			return -1;
	return 0;
}

/*
 * With no stub, all that shows is whether the file reaches the entry, which is after Linux's text.
 */
static int check_entry(const struct image *image, const struct image_header *header,
		       struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(header->code); i++) {
		uint32_t code = le32toh(header->code[i]);

		if ((code & ~BRANCH_FORWARD_MASK) == BRANCH_OPCODE)
			return image_require(image, "its entry",
					     (i + (code & BRANCH_FORWARD_MASK)) * sizeof(code),
					     sizeof(code), err);
	}
	return 0;
}

static int load_kernel(const struct guest_mem *mem, int fd, struct guest_region *kernel,
		       struct error *err)
{
	struct image_header header;
	struct image image;

	if (image_open(&image, fd, err) < 0)
		return -1;
	if (format_of_image(&image) != FORMAT_ARM64_IMAGE)
		return error_set(err, "it is %s, and an aarch64 kernel is an uncompressed Image",
				 format_describe(format_of_image(&image)));
	if (image_read(&image, "its header", 0, &header, sizeof(header), err) < 0 ||
	    check_whole(&image, le32toh(header.pe_offset), err) < 0 ||
	    check_entry(&image, &header, err) < 0)
		return -1;

	uint64_t text_offset = le64toh(header.text_offset), end;

	if (!header.image_size || le64toh(header.flags) & FLAG_BIG_ENDIAN)
		return error_set(err, "it is big-endian, or older than Linux 3.17");
	if (text_offset >= TEXT_OFFSET_MAX || !is_aligned(text_offset, sizeof(header.code[0])))
		return error_set(err, "its header is damaged: its code starts at %#jx",
				 (uintmax_t)text_offset);

	*kernel = (struct guest_region){ LAYOUT_KERNEL + text_offset,
					 MAX(le64toh(header.image_size), image.size) };
	if (!checked_add(kernel->address + 2 * TREE_BLOCK_SIZE, kernel->size, &end))
		return error_set(err, "its header is damaged: it is too large for any machine");
	if (image_require_ram(mem, align_down(end - 1, TREE_BLOCK_SIZE), err) < 0)
		return -1;
	return image_load(&image, "its code", 0, mem, kernel->address, image.size, err);
}

int boot_load(const struct guest_mem *mem, const struct boot_source *source,
	      const struct boot_platform *platform, struct boot_entry *entry, struct error *err)
{
	uint64_t ram_end = mem->regions[0].address + mem->regions[0].size;
	uint64_t tree_address = align_down(ram_end, TREE_BLOCK_SIZE) - TREE_BLOCK_SIZE;
	struct cmdline cmdline;
	struct device_tree_contents contents = { mem, platform, cmdline.text };
	struct guest_region kernel;

	if (load_kernel(mem, source->kernel.fd, &kernel, err) < 0)
		return error_prefix(err, "cannot load kernel %s", source->kernel.name);

	struct initrd_rules rules = {
		.start = kernel.address + kernel.size,
		.end = MIN(tree_address, LAYOUT_RAM + INITRD_WINDOW_SIZE),
		.for_linux = true,
	};

	if (source->initrd.fd >= 0 &&
	    initrd_load(mem, source->initrd.fd, &rules, &contents.initrd, err) < 0)
		return error_prefix(err, "cannot load initrd %s", source->initrd.name);

	cmdline_start(&cmdline, source);
	if (cmdline_finish(&cmdline, BOOT_CMDLINE_SIZE - 1, err) < 0)
		return -1;
	*entry = (struct boot_entry){ BOOT_LINUX, kernel.address, tree_address };
	return device_tree_build(guest_mem_writable(mem, tree_address, DEVICE_TREE_SIZE), &contents,
				 err);
}
