#include "boot/format.h"

#include <ctype.h>
#include <string.h>

#define MAGIC(at, bytes) at, sizeof(bytes) - 1, bytes
#define INITRD true

/* The first match wins: a kernel of any architecture may also be an EFI program. */
static const struct signature {
	const char *description;
	size_t offset;
	size_t length;
	const char *bytes;
	bool is_initrd;
} signatures[] = {
	[FORMAT_UNKNOWN] = { "in no known format" },
	[FORMAT_TEXT] = { "text" },

	[FORMAT_ELF] = { "an ELF file", MAGIC(0, "\177ELF") },
	[FORMAT_CPIO] = { "a cpio archive", MAGIC(0, "070701"), INITRD },
	[FORMAT_CPIO_CRC] = { "a cpio archive", MAGIC(0, "070702"), INITRD },
	[FORMAT_CPIO_ODC] = { "a cpio archive in the odc format", MAGIC(0, "070707") },
	[FORMAT_CPIO_BINARY] = { "a cpio archive in the binary format", MAGIC(0, "\xc7\x71") },

	[FORMAT_GZIP] = { "compressed with gzip", MAGIC(0, "\x1f\x8b"), INITRD },
	[FORMAT_BZIP2] = { "compressed with bzip2", MAGIC(0, "BZh"), INITRD },
	[FORMAT_LZMA] = { "compressed with lzma", MAGIC(0, "\x5d\0\0"), INITRD },
	[FORMAT_XZ] = { "compressed with xz", MAGIC(0, "\3757zXZ\0"), INITRD },
	[FORMAT_LZO] = { "compressed with lzo", MAGIC(0, "\x89LZO"), INITRD },
	[FORMAT_LZ4] = { "compressed with lz4", MAGIC(0, "\x02\x21\x4c\x18"), INITRD },
	[FORMAT_LZ4_FRAME] = { "compressed by lz4 without -l", MAGIC(0, "\x04\x22\x4d\x18") },
	[FORMAT_ZSTD] = { "compressed with zstd", MAGIC(0, "\x28\xb5\x2f\xfd"), INITRD },

	[FORMAT_BZIMAGE] = { "an x86 bzImage", MAGIC(0x202, "HdrS") },
	[FORMAT_ARM64_IMAGE] = { "an arm64 kernel Image", MAGIC(0x38, "ARM\x64") },
	[FORMAT_RISCV_IMAGE] = { "a RISC-V kernel Image", MAGIC(0x38, "RSC\x05") },
	[FORMAT_EFI] = { "an EFI or Windows program", MAGIC(0, "MZ") },

	[FORMAT_TAR] = { "a tar archive", MAGIC(257, "ustar") },
	[FORMAT_SQUASHFS] = { "a squashfs file system", MAGIC(0, "hsqs"), INITRD },
	[FORMAT_CRAMFS] = { "a cramfs file system", MAGIC(0, "\x45\x3d\xcd\x28"), INITRD },
	[FORMAT_ROMFS] = { "a romfs file system", MAGIC(0, "-rom1fs-"), INITRD },
	[FORMAT_EXT] = { "an ext2, ext3 or ext4 file system", MAGIC(0x438, "\x53\xef"), INITRD },
};

static bool is_text(const uint8_t *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isprint(data[i]) && !isspace(data[i]))
			return false;
	return true;
}

enum format format_detect(const uint8_t *data, size_t length)
{
	ARRAY_FOR_EACH(it, signatures)
		if (it->length && it->offset + it->length <= length &&
		    memcmp(data + it->offset, it->bytes, it->length) == 0)
			return (enum format)(it - signatures);
	return is_text(data, MIN(length, IMAGE_HEAD_SIZE)) ? FORMAT_TEXT : FORMAT_UNKNOWN;
}

const char *format_describe(enum format format)
{
	return signatures[format].description;
}

bool format_is_initrd(enum format format)
{
	return signatures[format].is_initrd;
}
