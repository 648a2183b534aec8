/* Runs boot_load() on plain memory, with kernels made up for the test. */
#pragma once

#include <asm/bootparam.h>
#include <elf.h>

#include "base/buf.h"
#include "boot/boot.h"
#include "tests/unit/unit.h"

#define RIG_KERNEL_ADDRESS (16 * MIB)
#define RIG_KERNEL_END (20 * MIB)
#define RIG_PVH_ENTRY (RIG_KERNEL_ADDRESS + 0x80)

struct rig_note {
	Elf64_Nhdr header;
	char owner[8];
	uint32_t value;
};

/* Linux, for the 64-bit entry: `text`, then 4 MiB less a page of zeroes that start with `data`. */
struct rig_elf {
	Elf64_Ehdr header;
	Elf64_Phdr text_segment, data_segment, note_segment;
	struct rig_note linux_note;
	struct {
		Elf64_Nhdr header;
		char owner[4];
		uint32_t value;
	} other_note;
	uint8_t text[4096];
	uint8_t data[104];
	Elf64_Shdr section;
};

struct rig_bzimage {
	uint8_t boot_sector[0x1f1];
	struct setup_header header;
	uint8_t setup[1024 - 0x1f1 - sizeof(struct setup_header)];
	uint8_t kernel[4096];
} PACKED;

/* Each test starts with 128 MiB, one vCPU, no devices, and `elf` as its kernel. */
extern struct rig {
	struct rig_elf elf;
	struct rig_bzimage bzimage;
	struct guest_mem mem;
	struct boot_source source;
	struct boot_platform platform;
	struct boot_entry entry;
} rig;

void rig_add_pvh_note(void);
/* Goes round the hole at 3 GiB. */
void rig_set_memory(uint64_t size);
/* The bytes are read by rig_load(), so later changes to them count. */
void rig_set_kernel(const void *data, size_t length);
void rig_set_initrd(const void *data, size_t length);

/* Into memory that is zero again. */
int rig_load(void);
const void *rig_at(uint64_t address, uint64_t length);
/* How many pages the last load wrote to. */
unsigned int rig_dirty_pages(void);

/* Runs a shell command that must succeed, and returns its output with a NUL after it. */
struct buf rig_output_of(const char *command);
