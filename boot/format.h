/* Tells what a file is by its first bytes, so that a refusal can say what was given instead. */
#pragma once

#include "boot/image.h"

enum format {
	FORMAT_UNKNOWN,
	FORMAT_TEXT,

	FORMAT_ELF,
	FORMAT_CPIO,
	FORMAT_CPIO_CRC,
	FORMAT_CPIO_ODC,
	FORMAT_CPIO_BINARY,

	FORMAT_GZIP,
	FORMAT_BZIP2,
	FORMAT_LZMA,
	FORMAT_XZ,
	FORMAT_LZO,
	FORMAT_LZ4,
	FORMAT_LZ4_FRAME,
	FORMAT_ZSTD,

	FORMAT_BZIMAGE,
	FORMAT_ARM64_IMAGE,
	FORMAT_RISCV_IMAGE,
	FORMAT_EFI,

	FORMAT_TAR,
	FORMAT_SQUASHFS,
	FORMAT_CRAMFS,
	FORMAT_ROMFS,
	FORMAT_EXT,
};

enum format format_detect(const uint8_t *data, size_t length);

static inline enum format format_of_image(const struct image *image)
{
	return format_detect(image->head, MIN(image->size, IMAGE_HEAD_SIZE));
}

/* Words that follow "it is", such as "an arm64 kernel Image". */
const char *format_describe(enum format format);
/* Whether Linux can use it as an initrd, given the right drivers. */
bool format_is_initrd(enum format format);
