/* The x86_64 loaders, and what they hand to a kernel. */
#include <asm/e820.h>
#include <fcntl.h>

#include "boot/x86_64/layout.h"
#include "tests/unit/boot_rig.h"

#define ELF(member) offsetof(struct rig, elf.member), MEMBER_SIZE(struct rig_elf, member)
#define BZIMAGE(member) \
	offsetof(struct rig, bzimage.header.member), MEMBER_SIZE(struct setup_header, member)

static void use_bzimage(void)
{
	rig_set_kernel(&rig.bzimage, sizeof(rig.bzimage));
}

static uint64_t u64_at(uint64_t address)
{
	return *(const uint64_t *)rig_at(address, sizeof(uint64_t));
}

static const struct boot_params *zero_page(void)
{
	ck_assert_int_eq(rig.entry.protocol, BOOT_LINUX);
	return rig_at(rig.entry.argument, sizeof(struct boot_params));
}

TEST(test_elf_segments_go_to_their_physical_addresses)
{
	assert_ok(rig_load());
	ck_assert_mem_eq(rig_at(RIG_KERNEL_ADDRESS, 4096), rig.elf.text, 4096);
	ck_assert_mem_eq(rig_at(RIG_KERNEL_ADDRESS + 4096, 104), rig.elf.data, 104);
	ck_assert_uint_eq(u64_at(RIG_KERNEL_ADDRESS + 4096 + 104), 0);
	ck_assert_uint_eq(rig.entry.pc, rig.elf.header.e_entry);
	ck_assert_uint_eq(zero_page()->hdr.header, 0x53726448);
}

TEST(test_memory_that_stays_zero_is_not_touched)
{
	rig_set_memory(8 * GIB);
	rig.elf.data_segment.p_memsz = 2 * GIB;
	assert_ok(rig_load());
	ck_assert_uint_le(rig_dirty_pages(), 13);
}

TEST(test_bzimage_is_loaded_where_it_asks_and_gets_its_header_back)
{
	use_bzimage();
	rig.bzimage.header.kernel_info_offset = 0x90909090; /* code, in protocol 2.14 */
	assert_ok(rig_load());
	ck_assert_mem_eq(rig_at(RIG_KERNEL_ADDRESS, 4096), rig.bzimage.kernel, 4096);
	ck_assert_uint_eq(rig.entry.pc, RIG_KERNEL_ADDRESS + 0x200);
	ck_assert_uint_eq(zero_page()->hdr.init_size, rig.bzimage.header.init_size);
	ck_assert_uint_eq(zero_page()->hdr.kernel_info_offset, 0);
	ck_assert_uint_eq(zero_page()->hdr.type_of_loader, 0xff);
}

static const struct boot_e820_entry map_of_5_gib[] = {
	{ 0, 0x9fc00, E820_RAM },
	{ 0x9fc00, MIB - 0x9fc00, E820_RESERVED },
	{ MIB, 3 * GIB - MIB, E820_RAM },
	{ 4 * GIB, 2 * GIB, E820_RAM },
};

static void load_with_5_gib_and_an_initrd(void)
{
	rig_set_memory(5 * GIB);
	rig_set_initrd("hsqs", 4);
	rig.source.args = "quiet";
	assert_ok(rig_load());
}

TEST(test_zero_page_leads_to_the_memory_map_command_line_initrd_and_acpi)
{
	load_with_5_gib_and_an_initrd();

	const struct boot_params *params = zero_page();

	ck_assert_uint_eq(params->e820_entries, ARRAY_SIZE(map_of_5_gib));
	ck_assert_mem_eq(params->e820_table, map_of_5_gib, sizeof(map_of_5_gib));
	ck_assert_str_eq(rig_at(params->hdr.cmd_line_ptr, 1), "quiet pci=off");
	ck_assert_uint_eq(params->hdr.ramdisk_size, 4);
	ck_assert_mem_eq(rig_at(params->hdr.ramdisk_image, 4), "hsqs", 4);
	ck_assert_mem_eq(rig_at(params->acpi_rsdp_addr, 8), "RSD PTR ", 8);
}

/* The offsets are those of Xen's start_info.h. */
TEST(test_pvh_start_info_leads_to_the_memory_map_command_line_initrd_and_acpi)
{
	rig_add_pvh_note();
	load_with_5_gib_and_an_initrd();
	ck_assert_int_eq(rig.entry.protocol, BOOT_PVH);
	ck_assert_uint_eq(rig.entry.pc, RIG_PVH_ENTRY);

	uint64_t info = rig.entry.argument, module = u64_at(info + 16), map = u64_at(info + 40);

	ck_assert_uint_eq(u64_at(info), BIT(32) | 0x336ec578);
	ck_assert_uint_eq(u64_at(info + 8), BIT(32));
	ck_assert_mem_eq(rig_at(u64_at(module), 4), "hsqs", 4);
	ck_assert_uint_eq(u64_at(module + 8), 4);
	ck_assert_str_eq(rig_at(u64_at(info + 24), 1), "quiet pci=off");
	ck_assert_mem_eq(rig_at(u64_at(info + 32), 8), "RSD PTR ", 8);
	ck_assert_uint_eq(u64_at(info + 48), ARRAY_SIZE(map_of_5_gib));
	for (size_t i = 0; i < ARRAY_SIZE(map_of_5_gib); i++)
		ck_assert_mem_eq(rig_at(map + 24 * i, 24), &map_of_5_gib[i], 20);
}

TEST(test_code_segment_is_64_bit_unless_the_entry_is_pvh)
{
	const uint64_t is_64_bit = BIT(53), is_32_bit = BIT(54), code = LAYOUT_GDT + 0x10;

	assert_ok(rig_load());
	ck_assert_uint_eq(u64_at(code) & (is_64_bit | is_32_bit), is_64_bit);
	rig_add_pvh_note();
	assert_ok(rig_load());
	ck_assert_uint_eq(u64_at(code) & (is_64_bit | is_32_bit), is_32_bit);
}

static uint64_t walk_page_tables(uint64_t address)
{
	uint64_t next = LAYOUT_PAGE_TABLES;

	for (int shift = 39; shift >= 21; shift -= 9) {
		uint64_t entry = u64_at(next + 8 * (address >> shift & 511));

		ck_assert_uint_eq(entry & 0xfff, shift == 21 ? 0x83 : 0x3);
		next = entry & ~UINT64_C(0xfff);
	}
	return next + address % (2 * MIB);
}

TEST(test_page_tables_map_all_of_low_memory_to_itself)
{
	load_with_5_gib_and_an_initrd();
	for (uint64_t address = 0; address < 3 * GIB; address += 2 * MIB + 1)
		ck_assert_uint_eq(walk_page_tables(address), address);
}

TEST_EACH(test_kernel_is_refused_when_its_memory_image_exceeds_ram, 2)
{
	if (_i)
		use_bzimage();
	rig_set_memory(RIG_KERNEL_END);
	assert_ok(rig_load());
	rig_set_memory(RIG_KERNEL_END - MIB);
	assert_refused(rig_load(), "the-kernel: it is too large for the guest's memory: it needs "
				   "20 MiB in one piece, and there are 19 MiB");
}

TEST(test_elf_cut_anywhere_is_refused_as_truncated)
{
	for (size_t length = SELFMAG; length < sizeof(rig.elf); length++) {
		rig_set_kernel(&rig.elf, length);
		assert_refused(rig_load(), "truncated");
	}
}

TEST(test_bzimage_cut_anywhere_after_its_magic_is_refused_as_truncated)
{
	for (size_t length = 0x206; length < sizeof(rig.bzimage); length++) {
		rig_set_kernel(&rig.bzimage, length);
		assert_refused(rig_load(), "truncated");
	}
}

static const struct {
	size_t offset, size;
	uint64_t value;
	const char *cause;
} damages[] = {
	{ ELF(header.e_ident[EI_CLASS]), ELFCLASS32, "32-bit ELF" },
	{ ELF(header.e_ident[EI_DATA]), ELFDATA2MSB, "big-endian" },
	{ ELF(header.e_machine), EM_AARCH64, "for aarch64" },
	{ ELF(header.e_machine), EM_PPC64, "machine 21" },
	{ ELF(header.e_type), ET_REL, "not an executable" },
	{ ELF(header.e_phentsize), 8, "program headers of 8 bytes" },
	{ ELF(header.e_phnum), UINT16_MAX, "65535 program headers" },
	{ ELF(header.e_phnum), 0, "entry point" },
	{ ELF(header.e_phoff), UINT64_MAX - 8, "truncated" },
	{ ELF(header.e_entry), RIG_KERNEL_END - 1, "entry point" },
	{ ELF(header.e_entry), RIG_KERNEL_ADDRESS - 1, "entry point" },
	{ ELF(note_segment.p_type), PT_INTERP, "ordinary program" },
	{ ELF(note_segment.p_offset), UINT64_MAX, "truncated" },
	{ ELF(data_segment.p_offset), UINT64_MAX - 8, "truncated" },
	{ ELF(data_segment.p_filesz), 8 * MIB, "impossible" },
	{ ELF(data_segment.p_memsz), UINT64_MAX, "impossible" },
	{ ELF(data_segment.p_memsz), 3 * GIB, "too large" },
	{ ELF(data_segment.p_paddr), LAYOUT_ZERO_PAGE, "below 1 MiB" },
	{ ELF(data_segment.p_paddr), 4 * GIB, "too large" },
	{ BZIMAGE(version), 0x20b, "2.11" },
	{ BZIMAGE(xloadflags), 0, "32-bit bzImage" },
	{ BZIMAGE(setup_sects), 0, "truncated" },
	{ BZIMAGE(syssize), 0, "before its entry point" },
	{ BZIMAGE(syssize), UINT32_MAX, "too large" },
	{ BZIMAGE(init_size), UINT32_MAX, "too large" },
	{ BZIMAGE(pref_address), 0, "loaded at 0" },
	{ BZIMAGE(pref_address), UINT64_MAX - 4095, "loaded at 0xfffffffffffff000" },
};

TEST_EACH(test_damaged_kernel_is_refused_with_the_cause, ARRAY_SIZE(damages))
{
	rig_set_memory(5 * GIB);
	if (damages[_i].offset >= offsetof(struct rig, bzimage))
		use_bzimage();
	memcpy((uint8_t *)&rig + damages[_i].offset, &damages[_i].value, damages[_i].size);
	assert_refused(rig_load(), damages[_i].cause);
}

TEST(test_pvh_note_must_point_into_the_kernel)
{
	rig_add_pvh_note();
	rig.elf.other_note.value = RIG_KERNEL_END;
	assert_refused(rig_load(), "entry point");
	rig.elf.other_note.header.n_descsz = 2;
	assert_refused(rig_load(), "PVH note");
}

TEST(test_static_program_is_known_by_its_abi_note)
{
	rig_add_pvh_note();
	strcpy(rig.elf.other_note.owner, "GNU");
	rig.elf.other_note.header.n_type = NT_GNU_ABI_TAG;
	assert_refused(rig_load(), "ordinary program");
}

static const struct {
	const char *command, *cause;
} foreigners[] = {
	{ "true", "the-kernel: it is empty" },
	{ "echo '<html>404</html>'", "it is text" },
	{ "seq 1000 | gzip", "compressed with gzip" },
	{ "head -c 4096 /dev/zero", "no known format" },
	{ "printf MZ; head -c 54 /dev/zero; printf ARMd", "arm64 kernel Image" },
	{ "printf MZ; head -c 1024 /dev/zero", "EFI" },
};

TEST_EACH(test_foreign_kernel_is_refused_by_name, ARRAY_SIZE(foreigners))
{
	AUTO_BUF struct buf file = rig_output_of(foreigners[_i].command);

	rig_set_kernel(file.data, file.length);
	assert_refused(rig_load(), foreigners[_i].cause);
}

TEST(test_directory_is_refused)
{
	AUTO_CLOSE int fd = open(".", O_RDONLY | O_CLOEXEC);

	rig.source.kernel.fd = fd;
	assert_refused(boot_load(&rig.mem, &rig.source, &rig.platform, &rig.entry, &err),
		       "not a regular file");
}

/* Changes a few bytes in the headers, and leaves the rest to the sanitizers. */
static void load_mutants(void *headers, size_t length)
{
	uint8_t *bytes = headers, original[sizeof(rig.elf)];
	unsigned int loaded = 0, trials = 3000;
	uint64_t seed = 1;

	memcpy(original, bytes, length);
	for (unsigned int trial = 0; trial < trials; trial++) {
		for (int i = 0; i < 3; i++)
			bytes[unit_random(&seed) % length] = (uint8_t)unit_random(&seed);
		if (rig_load() == 0) {
			ck_assert(rig.entry.pc >= LAYOUT_KERNEL_MIN && rig.entry.pc < rig.mem.size);
			loaded++;
		}
		memcpy(bytes, original, length);
	}
	ck_assert(loaded > 0 && loaded < trials);
}

TEST(test_random_headers_are_refused_or_entered_within_ram)
{
	rig_add_pvh_note();
	rig_set_initrd("hsqs", 4);
	load_mutants(&rig.elf, offsetof(struct rig_elf, text));
	use_bzimage();
	load_mutants(&rig.bzimage.header, sizeof(rig.bzimage.header));
}
