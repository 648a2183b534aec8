/* An ELF kernel. Its segments go to their physical addresses, and its notes say how to enter it. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "boot/x86_64/kernel.h"
#include "boot/x86_64/layout.h"

#define SEGMENTS_MAX 64
#define NOTES_SIZE_MAX 8192
#define NOTE_ALIGNMENT 4
#define XEN_ELFNOTE_PHYS32_ENTRY 18

/* What a bzImage of boot protocol 2.12 would say of itself. */
static const struct setup_header stand_in_header = {
	.boot_flag = 0xaa55,
	.header = 0x53726448,
	.version = 0x20c,
	.loadflags = LOADED_HIGH,
	.initrd_addr_max = UINT32_MAX,
	.kernel_alignment = 16 * MIB,
	.cmdline_size = BOOT_CMDLINE_SIZE - 1,
};

struct elf {
	Elf64_Ehdr header;
	Elf64_Phdr segments[SEGMENTS_MAX];
};

static const char *machine_name(uint16_t machine)
{
	switch (machine) {
	case EM_AARCH64:
		return "aarch64";
	case EM_RISCV:
		return "RISC-V";
	default:
		return "another processor";
	}
}

static int check_header(const Elf64_Ehdr *header, struct error *err)
{
	if (header->e_ident[EI_CLASS] != ELFCLASS64)
		return error_set(err, "it is a 32-bit ELF file, not one for x86_64");
	if (header->e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, "it is a big-endian ELF file, not one for x86_64");
	if (header->e_machine != EM_X86_64)
		return error_set(err, "it is an ELF file for %s (machine %u), not for x86_64",
				 machine_name(header->e_machine), header->e_machine);
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
		return error_set(err, "it is an ELF file of type %u, not an executable one",
				 header->e_type);
	if (header->e_phentsize != sizeof(Elf64_Phdr))
		return error_set(err, "it is damaged: it has program headers of %u bytes",
				 header->e_phentsize);
	if (header->e_phnum > SEGMENTS_MAX)
		return error_set(err, "it has %u program headers, and the limit is %d",
				 header->e_phnum, SEGMENTS_MAX);
	return 0;
}

static int read_headers(const struct image *image, struct elf *elf, struct error *err)
{
	Elf64_Ehdr *header = &elf->header;

	if (image_read(image, "its ELF header", 0, header, sizeof(*header), err) < 0 ||
	    check_header(header, err) < 0 ||
	    image_read(image, "its program headers", header->e_phoff, elf->segments,
		       header->e_phnum * sizeof(Elf64_Phdr), err) < 0)
		return -1;

	/* Of no use here, but they come last: a file that lacks them was not copied whole. */
	return image_require(image, "its section headers", header->e_shoff,
			     (uint64_t)header->e_shnum * header->e_shentsize, err);
}

static int not_a_kernel(struct error *err)
{
	return error_set(err, "it is an ordinary program, not a kernel");
}

static bool note_is_from(const Elf64_Nhdr *note, const uint8_t *name, const char *owner)
{
	return note->n_namesz == strlen(owner) + 1 && memcmp(name, owner, note->n_namesz) == 0;
}

static int apply_note(const Elf64_Nhdr *note, const uint8_t *name, const uint8_t *value,
		      struct kernel *kernel, struct error *err)
{
	uint32_t entry;

	if (note_is_from(note, name, "GNU") && note->n_type == NT_GNU_ABI_TAG)
		return not_a_kernel(err);
	if (note_is_from(note, name, "Linux"))
		kernel->is_linux = true;
	if (note_is_from(note, name, "Xen") && note->n_type == XEN_ELFNOTE_PHYS32_ENTRY) {
		if (note->n_descsz < sizeof(entry))
			return error_set(err, "it is damaged: its PVH note holds no address");
		memcpy(&entry, value, sizeof(entry));
		kernel->protocol = BOOT_PVH;
		kernel->entry = entry;
	}
	return 0;
}

static int read_notes(const struct image *image, const Elf64_Phdr *segment, struct kernel *kernel,
		      struct error *err)
{
	uint8_t notes[NOTES_SIZE_MAX];
	uint64_t size = MIN(segment->p_filesz, sizeof(notes));
	Elf64_Nhdr note;

	if (image_read(image, "its notes", segment->p_offset, notes, size, err) < 0)
		return -1;
	for (uint64_t at = 0; range_fits(at, sizeof(note), size);) {
		memcpy(&note, notes + at, sizeof(note));

		uint64_t name = at + sizeof(note);
		uint64_t value = name + align_up(note.n_namesz, NOTE_ALIGNMENT);

		if (!range_fits(value, note.n_descsz, size))
			break;
		if (apply_note(&note, notes + name, notes + value, kernel, err) < 0)
			return -1;
		at = value + align_up(note.n_descsz, NOTE_ALIGNMENT);
	}
	return 0;
}

/* Finds out what kind of kernel it is, and where it is entered. */
static int identify(const struct image *image, const struct elf *elf, struct kernel *kernel,
		    struct error *err)
{
	kernel->entry = elf->header.e_entry;
	for (unsigned int i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_INTERP)
			return not_a_kernel(err);
		if (segment->p_type == PT_NOTE && read_notes(image, segment, kernel, err) < 0)
			return -1;
	}
	return 0;
}

static bool is_loaded(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && (segment->p_memsz || segment->p_filesz);
}

static int check_segment(const struct image *image, const Elf64_Phdr *segment,
			 struct kernel *kernel, struct error *err)
{
	uint64_t end;

	if (segment->p_filesz > segment->p_memsz ||
	    !checked_add(segment->p_paddr, segment->p_memsz, &end))
		return error_set(err, "it is damaged: a segment's sizes are impossible");
	if (segment->p_paddr < LAYOUT_KERNEL_MIN)
		return error_set(err, "it has a segment at %#" PRIx64 ", below 1 MiB",
				 segment->p_paddr);
	kernel->end = MAX(kernel->end, end);
	return image_require(image, "a segment", segment->p_offset, segment->p_filesz, err);
}

static int check_segments(const struct image *image, const struct elf *elf, struct kernel *kernel,
			  struct error *err)
{
	bool has_entry = false;

	for (unsigned int i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (!is_loaded(segment))
			continue;
		if (check_segment(image, segment, kernel, err) < 0)
			return -1;
		has_entry |= kernel->entry - segment->p_paddr < segment->p_filesz;
	}
	if (!has_entry)
		return error_set(err, "its entry point, %#" PRIx64 ", is in none of its segments",
				 kernel->entry);
	return 0;
}

static int load_segments(const struct guest_mem *mem, const struct image *image,
			 const struct elf *elf, struct error *err)
{
	for (unsigned int i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (is_loaded(segment) && image_load(image, "a segment", segment->p_offset, mem,
						     segment->p_paddr, segment->p_filesz, err) < 0)
			return -1;
	}
	return 0;
}

int vmlinux_load(const struct guest_mem *mem, const struct image *image, struct kernel *kernel,
		 struct error *err)
{
	struct elf elf;

	*kernel = (struct kernel){ .protocol = BOOT_LINUX, .header = stand_in_header };
	if (read_headers(image, &elf, err) < 0 || identify(image, &elf, kernel, err) < 0 ||
	    check_segments(image, &elf, kernel, err) < 0 ||
	    image_require_ram(mem, kernel->end, err) < 0)
		return -1;
	return load_segments(mem, image, &elf, err);
}
