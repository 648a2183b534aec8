#include "boot/format.h"

#include <ctype.h>
#include <string.h>

#define MAGIC(at, bytes) at, sizeof(bytes) - 1, bytes

/* The first match wins: a kernel of any architecture may also be an EFI program. */
static const struct signature {
	const char *description;
	size_t offset;
	size_t length;
	const char *bytes;
} signatures[] = {
	[FORMAT_UNKNOWN] = { "in no known format" },
	[FORMAT_TEXT] = { "text" },
	[FORMAT_ELF] = { "an ELF file", MAGIC(0, "\177ELF") },
	[FORMAT_BZIMAGE] = { "an x86 bzImage", MAGIC(0x202, "HdrS") },
	[FORMAT_ARM64_IMAGE] = { "an arm64 kernel Image", MAGIC(0x38, "ARM\x64") },
	[FORMAT_RISCV_IMAGE] = { "a RISC-V kernel Image", MAGIC(0x38, "RSC\x05") },
	[FORMAT_EFI] = { "an EFI or Windows program", MAGIC(0, "MZ") },
	[FORMAT_CPIO] = { "a cpio archive", MAGIC(0, "07070") },
	[FORMAT_OLD_CPIO] = { "a binary cpio archive (use cpio -H newc)", MAGIC(0, "\xc7\x71") },
	[FORMAT_TAR] = { "a tar archive", MAGIC(257, "ustar") },
	[FORMAT_GZIP] = { "compressed with gzip", MAGIC(0, "\x1f\x8b") },
	[FORMAT_BZIP2] = { "compressed with bzip2", MAGIC(0, "BZh") },
	[FORMAT_LZMA] = { "compressed with lzma", MAGIC(0, "\x5d\0\0") },
	[FORMAT_XZ] = { "compressed with xz", MAGIC(0, "\3757zXZ\0") },
	[FORMAT_LZO] = { "compressed with lzo", MAGIC(0, "\x89LZO") },
	[FORMAT_LZ4] = { "compressed with lz4", MAGIC(0, "\x02\x21\x4c\x18") },
	[FORMAT_ZSTD] = { "compressed with zstd", MAGIC(0, "\x28\xb5\x2f\xfd") },
	[FORMAT_EXT] = { "an ext2, ext3 or ext4 file system", MAGIC(0x438, "\x53\xef") },
	[FORMAT_SQUASHFS] = { "a squashfs file system", MAGIC(0, "hsqs") },
	[FORMAT_EROFS] = { "an EROFS file system", MAGIC(0x400, "\xe2\xe1\xf5\xe0") },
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
