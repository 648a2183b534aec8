#include "tests/unit/boot_rig.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"

#define RAM_MAX (8 * GIB)
#define XEN_ELFNOTE_PHYS32_ENTRY 18

#define SEGMENT(type, member, address, memory_size)                                        \
	{                                                                                  \
		.p_type = (type), .p_offset = offsetof(struct rig_elf, member),            \
		.p_vaddr = 0xffffffff80000000 + (address), .p_paddr = (address),           \
		.p_filesz = MEMBER_SIZE(struct rig_elf, member), .p_memsz = (memory_size), \
	}

struct rig rig = {
	.elf = {
		.header = {
			.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			.e_type = ET_EXEC,
			.e_machine = EM_X86_64,
			.e_entry = RIG_KERNEL_ADDRESS + 0x40,
			.e_phoff = offsetof(struct rig_elf, text_segment),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = 3,
			.e_shoff = offsetof(struct rig_elf, section),
			.e_shentsize = sizeof(Elf64_Shdr),
			.e_shnum = 1,
		},
		.text_segment = SEGMENT(PT_LOAD, text, RIG_KERNEL_ADDRESS, 4096),
		.data_segment = SEGMENT(PT_LOAD, data, RIG_KERNEL_ADDRESS + 4096, 4 * MIB - 4096),
		.note_segment = SEGMENT(PT_NOTE, linux_note, 0, 0),
		.linux_note = { { sizeof("Linux"), 4, 0x100 }, "Linux" },
		.other_note = { { sizeof("Xen"), 4, XEN_ELFNOTE_PHYS32_ENTRY }, "Xen", RIG_PVH_ENTRY },
	},
	.bzimage.header = {
		.setup_sects = 1,
		.syssize = MEMBER_SIZE(struct rig_bzimage, kernel) / 16,
		.boot_flag = 0xaa55,
		.jump = 0x66eb,
		.header = 0x53726448,
		.version = 0x20e,
		.initrd_addr_max = INT32_MAX,
		.xloadflags = XLF_KERNEL_64,
		.cmdline_size = 2047,
		.pref_address = RIG_KERNEL_ADDRESS,
		.init_size = RIG_KERNEL_END - RIG_KERNEL_ADDRESS,
	},
	.source = { .kernel.name = "the-kernel", .initrd.name = "the-initrd" },
	.platform.vcpu_count = 1,
};

static struct contents {
	const void *data;
	size_t length;
} kernel = { &rig.elf, sizeof(rig.elf) }, initrd;

static _Atomic uint64_t dirty[RAM_MAX / GUEST_PAGE_SIZE / 64];

__attribute__((constructor)) static void set_up(void)
{
	unit_fill(rig.elf.text, sizeof(rig.elf.text), 1);
	unit_fill(rig.elf.data, sizeof(rig.elf.data), 2);
	unit_fill(rig.bzimage.kernel, sizeof(rig.bzimage.kernel), 3);
	rig.mem.host = mmap(NULL, RAM_MAX, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	rig.mem.dirty = dirty;
	rig_set_memory(128 * MIB);
}

void rig_add_pvh_note(void)
{
	rig.elf.note_segment.p_filesz += sizeof(rig.elf.other_note);
}

void rig_set_memory(uint64_t size)
{
	rig.mem.size = size;
	rig.mem.regions[0] = (struct guest_region){ 0, MIN(size, 3 * GIB) };
	rig.mem.regions[1] = (struct guest_region){ 4 * GIB, size - rig.mem.regions[0].size };
	rig.mem.region_count = size > 3 * GIB ? 2 : 1;
}

void rig_set_kernel(const void *data, size_t length)
{
	kernel = (struct contents){ data, length };
}

void rig_set_initrd(const void *data, size_t length)
{
	initrd = (struct contents){ data, length };
}

static int open_contents(const struct contents *contents)
{
	if (!contents->data)
		return -1;

	int fd = memfd_create("image", MFD_CLOEXEC);

	ck_assert_int_eq(fd_write_all(fd, contents->data, contents->length), 0);
	return fd;
}

int rig_load(void)
{
	AUTO_CLOSE int kernel_fd = open_contents(&kernel);
	AUTO_CLOSE int initrd_fd = open_contents(&initrd);

	ck_assert_int_eq(madvise(rig.mem.host, rig.mem.size, MADV_DONTNEED), 0);
	memset(dirty, 0, rig.mem.size / GUEST_PAGE_SIZE / 8);
	rig.source.kernel.fd = kernel_fd;
	rig.source.initrd.fd = initrd_fd;
	return boot_load(&rig.mem, &rig.source, &rig.platform, &rig.entry, &err);
}

const void *rig_at(uint64_t address, uint64_t length)
{
	const void *host = guest_mem_readable(&rig.mem, address, length);

	ck_assert_ptr_nonnull(host);
	return host;
}

unsigned int rig_dirty_pages(void)
{
	unsigned int count = 0;

	ARRAY_FOR_EACH(word, dirty)
		count += (unsigned int)__builtin_popcountll(*word);
	return count;
}

struct buf rig_output_of(const char *command)
{
	FILE *pipe = popen(command, "r"); /* NOLINT(cert-env33-c): the tests' own commands */
	struct buf output = { 0 };

	ck_assert_ptr_nonnull(pipe);
	for (int c; (c = getc(pipe)) != EOF;)
		buf_append_le(&output, (uint64_t)c, 1);
	buf_printf(&output, "%s", "");
	ck_assert_msg(pclose(pipe) == 0, "%s failed: %.1000s", command, output.data);
	return output;
}
