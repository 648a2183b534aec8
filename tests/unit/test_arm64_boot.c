/* The arm64 loader and its device tree. Neither needs an Arm host. */
#include <libfdt.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/text.h"
#include "boot/boot.h"
#include "tests/unit/unit.h"

#define RAM (2 * GIB)
#define KERNEL (RAM + 2 * MIB)
#define IMAGE_SIZE (5 * MIB)
#define BRANCH 0x14000000

/* As Linux's, with an EFI stub of one section that reaches to the end of the file. */
static struct arm64_image {
	uint64_t code, text_offset, image_size, flags, reserved[3];
	char magic[4];
	uint32_t pe_offset;
	uint32_t pe[6], section[10];
	uint8_t text[4096];
} image = {
	.code = 'M' | 'Z' << 8,
	.image_size = IMAGE_SIZE,
	.magic = { 'A', 'R', 'M', 0x64 },
	.pe_offset = offsetof(struct arm64_image, pe),
	.pe = { 'P' | 'E' << 8, 1 << 16 | 0xaa64 },
	.section = { [4] = sizeof(image.text), [5] = offsetof(struct arm64_image, text) },
};

static size_t image_length = sizeof(image), initrd_length;
static uint64_t memory_size = 32 * MIB;
static struct boot_platform platform = { .vcpu_count = 1 };
static struct boot_source source = { .kernel.name = "the-kernel", .initrd.name = "the-initrd" };
static struct guest_mem mem;
static struct boot_entry entry;

static int file_of(const void *data, size_t length)
{
	int fd = memfd_create("file", MFD_CLOEXEC);

	ck_assert_int_eq(fd_write_all(fd, data, length), 0);
	return fd;
}

/* The initrd is a squashfs as far as its first bytes go. */
static int load(void)
{
	mem = (struct guest_mem){
		.host = mmap(NULL, memory_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
		.size = memory_size,
		.regions = { { RAM, memory_size } },
		.region_count = 1,
	};
	unit_fill(image.text, sizeof(image.text), 1);
	source.kernel.fd = file_of(&image, image_length);
	source.initrd.fd = initrd_length ? file_of("hsqs", 4) : -1;
	if (initrd_length)
		ck_assert_int_eq(ftruncate(source.initrd.fd, (off_t)initrd_length), 0);
	return boot_load(&mem, &source, &platform, &entry, &err);
}

static const void *tree(void)
{
	return guest_mem_readable(&mem, entry.argument, 2 * MIB);
}

static const void *property(const char *path, const char *name)
{
	const void *value = fdt_getprop(tree(), fdt_path_offset(tree(), path), name, NULL);

	ck_assert_msg(value, "%s has no %s", path, name);
	return value;
}

static uint32_t cell(const char *path, const char *name, unsigned int index)
{
	return fdt32_ld((const fdt32_t *)property(path, name) + index);
}

static uint64_t two_cells(const char *path, const char *name, unsigned int index)
{
	return (uint64_t)cell(path, name, 2 * index) << 32 | cell(path, name, 2 * index + 1);
}

TEST_EACH(test_image_is_entered_at_its_offset_with_the_tree_in_the_last_2_mib, 2)
{
	image.text_offset = _i ? 512 * KIB : 0;
	assert_ok(load());
	ck_assert_uint_eq(entry.pc, KERNEL + image.text_offset);
	ck_assert_mem_eq(guest_mem_readable(&mem, entry.pc, sizeof(image)), &image, sizeof(image));
	ck_assert_uint_eq(entry.argument, RAM + 30 * MIB);
	ck_assert_int_eq(fdt_check_full(tree(), 2 * MIB), 0);
}

static const struct {
	uint64_t *field, value;
	const char *cause;
} bad_images[] = {
	{ &image.flags, 1, "big-endian" },
	{ &image.image_size, 0, "older than" },
	{ &image.image_size, 28 * MIB + 1, "too large" },
	{ &image.image_size, UINT64_MAX - KERNEL, "too large" },
	{ &image.text_offset, 2, "damaged" },
	{ &image.text_offset, UINT64_MAX - 3, "damaged" },
	{ &image_length, sizeof(image) - 1, "truncated" },
	{ &image_length, 62, "truncated" },
	{ &image.code, BRANCH + sizeof(image) / 4, "short of its entry" },
	{ &image.code, (BRANCH + sizeof(image) / 4 - 1) << 32, "short of its entry" },
	{ &memory_size, MIB, "too large" },
	{ &memory_size, 9 * MIB, "too large" },
	{ &initrd_length, 23 * MIB + 1, "too large" },
};

TEST_EACH(test_what_cannot_boot_is_refused_with_its_cause, ARRAY_SIZE(bad_images))
{
	*bad_images[_i].field = bad_images[_i].value;
	assert_refused(load(), bad_images[_i].cause);
}

TEST(test_x86_kernel_is_refused_by_name)
{
	memset(&image, 0, sizeof(image));
	memcpy(&image.code, "\177ELF", 4);
	assert_refused(load(), "an aarch64 kernel is an uncompressed Image");
}

TEST(test_initrd_may_fill_the_room_between_the_kernel_and_the_tree)
{
	initrd_length = 23 * MIB;
	assert_ok(load());
	ck_assert_uint_eq(two_cells("/chosen", "linux,initrd-start", 0), KERNEL + IMAGE_SIZE);
	ck_assert_uint_eq(two_cells("/chosen", "linux,initrd-end", 0), entry.argument);
	ck_assert_mem_eq(guest_mem_readable(&mem, KERNEL + IMAGE_SIZE, 4), "hsqs", 4);
}

TEST(test_tree_has_firecrackers_addresses)
{
	source.args = "a -- b";
	platform = (struct boot_platform){ .vcpu_count = 18, .virtio_count = 2 };
	assert_ok(load());
	ck_assert_str_eq(property("/chosen", "bootargs"), "a pci=off -- b");
	ck_assert_uint_eq(two_cells("/memory", "reg", 0), KERNEL);
	ck_assert_uint_eq(two_cells("/memory", "reg", 1), 30 * MIB);
	ck_assert_uint_eq(two_cells("/interrupt-controller", "reg", 0), 0x3fff0000);
	ck_assert_uint_eq(two_cells("/interrupt-controller", "reg", 3), 18 * 128 * KIB);
	ck_assert_uint_eq(two_cells("/rtc", "reg", 0), 0x40001000);
	ck_assert_uint_eq(two_cells("/serial", "reg", 0), 0x40002000);
	ck_assert_uint_eq(cell("/virtio@40004000", "interrupts", 1), 3);
	ck_assert_uint_eq(cell("/cpus/cpu@101", "reg", 0), 0x101);
	ck_assert_int_lt(fdt_path_offset(tree(), "/cpus/cpu@102"), 0);
	ck_assert_uint_lt(two_cells("/vmgenid", "reg", 0), KERNEL);
}

TEST(test_each_tree_has_a_seed_of_its_own)
{
	assert_ok(load());

	const void *first = property("/chosen", "rng-seed");

	assert_ok(load());
	ck_assert_mem_ne(first, property("/chosen", "rng-seed"), 32);
}

TEST_EACH(test_dtc_decompiles_the_smallest_and_largest_tree_without_a_warning, 2)
{
	char args[BOOT_CMDLINE_SIZE - sizeof("pci=off")] = "", command[64];

	if (_i) {
		source.args = memset(args, 'x', sizeof(args) - 1);
		platform = (struct boot_platform){ .vcpu_count = 32, .virtio_count = 30 };
		initrd_length = MIB;
	}
	assert_ok(load());
	text_format(command, sizeof(command), "dtc -I dtb -o /dev/null /proc/%d/fd/%d 2>&1",
		    getpid(), file_of(tree(), fdt_totalsize(tree())));

	FILE *dtc = popen(command, "r"); /* NOLINT(cert-env33-c): the test's own command */
	char warning[256] = "";

	ck_assert_msg(!fgets(warning, sizeof(warning), dtc), "%s", warning);
	ck_assert_int_eq(pclose(dtc), 0);
}
