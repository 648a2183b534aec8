#include "base/text.h"
#include "boot/archive.h"
#include "boot/x86_64/layout.h"
#include "tests/unit/boot_rig.h"

/* Text, a long run and noise: something for each kind of block that a compressor has. */
#define CPIO                                                                          \
	"{ seq 700 >a; head -c 3000 /dev/zero >b; gzip -n <a >c; touch -d @0 a b c; " \
	"ls a b c | cpio -o -H newc --reproducible --quiet; }"

static const struct setup_header *header(void)
{
	return &((const struct boot_params *)rig_at(LAYOUT_ZERO_PAGE, 4096))->hdr;
}

static uint8_t *file_system(size_t size)
{
	static uint8_t image[4 * MIB + 1];

	unit_fill(image, size, 1);
	text_copy((char *)image, size, "hsqs");
	rig_set_initrd(image, size);
	return image;
}

TEST(test_initrd_goes_whole_to_the_last_page_boundary_that_fits)
{
	const uint8_t *image = file_system(4097);

	assert_ok(rig_load());
	ck_assert_uint_eq(header()->ramdisk_image, 128 * MIB - 8192);
	ck_assert_uint_eq(header()->ramdisk_size, 4097);
	ck_assert_mem_eq(rig_at(128 * MIB - 8192, 4097), image, 4097);
}

TEST(test_initrd_stays_below_the_hole_and_the_limit_of_a_bzimage)
{
	file_system(4096);
	rig_set_memory(5 * GIB);
	assert_ok(rig_load());
	ck_assert_uint_eq(header()->ramdisk_image, 3 * GIB - 4096);

	rig_set_kernel(&rig.bzimage, sizeof(rig.bzimage));
	assert_ok(rig_load());
	ck_assert_uint_eq(header()->ramdisk_image, 2 * GIB - 4096);

	rig.bzimage.header.initrd_addr_max = RIG_KERNEL_ADDRESS;
	assert_refused(rig_load(), "leaves room for 0");
}

TEST(test_initrd_that_would_overlap_the_kernels_memory_is_refused)
{
	rig_set_memory(RIG_KERNEL_END + 4 * MIB);
	file_system(4 * MIB);
	assert_ok(rig_load());
	file_system(4 * MIB + 1);
	assert_refused(rig_load(), "the-initrd: it is too large");
}

static const struct {
	const char *command, *cause;
} foreigners[] = {
	{ "echo hello", "it is text" },
	{ "head -c 4096 /dev/zero", "no known format" },
	{ "seq 9 >a; tar -c a", "tar archive" },
	{ "seq 9 >a; echo a | cpio -o --quiet", "binary format" },
	{ "seq 9 >a; echo a | cpio -o -H odc --quiet", "odc format" },
	{ CPIO " | lz4", "without -l" },
	{ "head -c 4096 /bin/sh", "ELF file" },
};

TEST_EACH(test_foreign_initrd_is_refused_for_linux_alone, ARRAY_SIZE(foreigners))
{
	AUTO_BUF struct buf file = rig_output_of(foreigners[_i].command);

	rig_set_initrd(file.data, file.length);
	assert_refused(rig_load(), foreigners[_i].cause);
	strcpy(rig.elf.linux_note.owner, "Other");
	assert_ok(rig_load());
}

TEST(test_empty_initrd_is_refused)
{
	rig_set_initrd("", 0);
	assert_refused(rig_load(), "the-initrd: it is empty");
}

/* The sanitizer sees a read past the end only in a block of the exact size. */
static bool is_truncated(const uint8_t *data, size_t length)
{
	uint8_t *copy = memcpy(malloc(length), data, length);
	bool truncated = archive_is_truncated(copy, length);

	free(copy);
	return truncated;
}

static const char *const compressed[] = {
	CPIO " | gzip -1",
	CPIO " >named; gzip -9c named",
	"echo 'so short that it gets the fixed code, code, code' | gzip",
	"seq 3000 | xz | gzip",
	CPIO " | xz --check=crc32",
	CPIO " | zstd",
	CPIO " >named; zstd -c --no-check named",
	"head -c 300000 /dev/zero | zstd",
	CPIO " | lz4 -l",
};

TEST_EACH(test_compressed_initrd_is_taken_whole_and_refused_when_cut, ARRAY_SIZE(compressed))
{
	AUTO_BUF struct buf file = rig_output_of(compressed[_i]);

	rig_set_initrd(file.data, file.length);
	assert_ok(rig_load());
	rig_set_initrd(file.data, file.length / 2);
	assert_refused(rig_load(), "the-initrd: it is truncated");
	for (size_t length = 8; length < file.length; length++)
		if (!is_truncated(file.data, length))
			ck_abort_msg("a cut at %zu of %zu went unseen", length, file.length);
}

TEST_EACH(test_padding_or_a_boot_config_may_follow_an_archive, ARRAY_SIZE(compressed))
{
	AUTO_BUF struct buf file = rig_output_of(compressed[_i]);

	buf_append_le(&file, 0, 8);
	ck_assert(!is_truncated(file.data, file.length));
	file.length -= 8;
	buf_printf(&file, "kernel.quiet\n#BOOTCONFIG\n");
	ck_assert(!is_truncated(file.data, file.length));
}

TEST(test_cpio_archive_may_end_only_between_members)
{
	AUTO_BUF struct buf file = rig_output_of(CPIO);
	unsigned int ends = 0;

	for (size_t length = 4; length < file.length; length += 4) {
		bool at_end =
			memcmp(file.data + length, "070701", MIN(6, file.length - length)) == 0 ||
			memmem(file.data, length, "TRAILER!!!", sizeof("TRAILER!!!"));

		ck_assert_int_eq(is_truncated(file.data, length), !at_end);
		ends += at_end;
	}
	ck_assert_uint_ge(ends, 4);
}

TEST(test_last_of_several_archives_is_checked_too)
{
	AUTO_BUF struct buf file = rig_output_of("head -c 512 /dev/zero; " CPIO "; " CPIO
						 " | zstd; " CPIO " | gzip; " CPIO " | xz");

	rig_set_initrd(file.data, file.length);
	assert_ok(rig_load());
	rig_set_initrd(file.data, file.length - 100);
	assert_refused(rig_load(), "truncated");
}

TEST_EACH(test_damaged_archive_is_read_within_its_bounds, ARRAY_SIZE(compressed))
{
	AUTO_BUF struct buf file = rig_output_of(compressed[_i]);
	unsigned int truncated = 0;
	uint64_t seed = 1;

	for (int trial = 0; trial < 2000; trial++) {
		uint8_t *byte = &file.data[unit_random(&seed) % MIN(file.length, 100)];
		uint8_t change = (uint8_t)unit_random(&seed);

		*byte ^= change;
		truncated += is_truncated(file.data, 1 + unit_random(&seed) % file.length);
		*byte ^= change;
	}
	ck_assert_uint_gt(truncated, 0);
}
