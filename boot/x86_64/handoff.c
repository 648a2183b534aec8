#include "boot/x86_64/handoff.h"

#include <asm/e820.h>
#include <assert.h>

#include "base/checked.h"
#include "boot/x86_64/layout.h"

/* The firmware area cuts the first region in three. */
#define MEMORY_MAP_MAX (GUEST_REGIONS_MAX + 2)

#define DESCRIPTOR_CODE_32 0x00cf9b000000ffff
#define DESCRIPTOR_CODE_64 0x00af9b000000ffff
#define DESCRIPTOR_DATA 0x00cf93000000ffff
#define DESCRIPTOR_TSS 0x00008b0000000067

#define TABLE_ENTRIES 512
#define PAGE_PRESENT_WRITABLE 0x3
#define PAGE_HUGE BIT(7)
#define HUGE_PAGE_SIZE (2 * MIB)

#define LOADER_WITHOUT_ID 0xff
#define PVH_MAGIC 0x336ec578
#define PVH_VERSION 1

/* Xen's hvm_start_info, followed by the two lists that it points to. */
struct pvh_info {
	uint32_t magic;
	uint32_t version;
	uint32_t flags;
	uint32_t module_count;
	uint64_t modules_address;
	uint64_t cmdline_address;
	uint64_t rsdp_address;
	uint64_t memory_map_address;
	uint32_t memory_map_count;
	uint32_t reserved;

	struct {
		uint64_t address;
		uint64_t size;
		uint64_t cmdline_address;
		uint64_t reserved;
	} initrd;
	struct pvh_range {
		uint64_t address;
		uint64_t size;
		uint32_t type;
		uint32_t reserved;
	} memory_map[MEMORY_MAP_MAX];
};

static void *low_memory(const struct guest_mem *mem, uint64_t address, size_t size)
{
	void *host = guest_mem_writable(mem, address, size);

	assert(host);
	return host;
}

static struct boot_e820_entry e820_range(uint64_t start, uint64_t end, uint32_t type)
{
	return (struct boot_e820_entry){ start, end - start, type };
}

static uint8_t fill_memory_map(const struct guest_mem *mem, struct boot_e820_entry *map)
{
	uint8_t count = 0;

	map[count++] = e820_range(0, LAYOUT_FIRMWARE_START, E820_RAM);
	map[count++] = e820_range(LAYOUT_FIRMWARE_START, LAYOUT_FIRMWARE_END, E820_RESERVED);
	for (unsigned int i = 0; i < mem->region_count; i++) {
		const struct guest_region *ram = &mem->regions[i];

		map[count++] = e820_range(MAX(ram->address, LAYOUT_FIRMWARE_END),
					  ram->address + ram->size, E820_RAM);
	}
	return count;
}

static void write_gdt(const struct guest_mem *mem, uint64_t code_descriptor)
{
	uint64_t *gdt = low_memory(mem, LAYOUT_GDT, LAYOUT_GDT_SIZE);

	gdt[LAYOUT_SELECTOR_CODE / sizeof(*gdt)] = code_descriptor;
	gdt[LAYOUT_SELECTOR_DATA / sizeof(*gdt)] = DESCRIPTOR_DATA;
	gdt[LAYOUT_SELECTOR_TSS / sizeof(*gdt)] = DESCRIPTOR_TSS;
}

/* Maps the first region of RAM at its own addresses, in whole GiB: a PML4, a PDPT, then the PDs. */
static void write_page_tables(const struct guest_mem *mem)
{
	uint64_t directories = div_round_up(mem->regions[0].size, GIB);
	uint64_t *pml4 = low_memory(mem, LAYOUT_PAGE_TABLES, (2 + directories) * GUEST_PAGE_SIZE);
	uint64_t *pdpt = pml4 + TABLE_ENTRIES, *pages = pdpt + TABLE_ENTRIES;

	pml4[0] = (LAYOUT_PAGE_TABLES + GUEST_PAGE_SIZE) | PAGE_PRESENT_WRITABLE;
	for (uint64_t i = 0; i < directories; i++)
		pdpt[i] = (LAYOUT_PAGE_TABLES + (2 + i) * GUEST_PAGE_SIZE) | PAGE_PRESENT_WRITABLE;
	for (uint64_t i = 0; i < directories * TABLE_ENTRIES; i++)
		pages[i] = i * HUGE_PAGE_SIZE | PAGE_HUGE | PAGE_PRESENT_WRITABLE;
}

static void write_zero_page(const struct guest_mem *mem, const struct setup_header *header,
			    const struct guest_region *initrd)
{
	struct boot_params *params = low_memory(mem, LAYOUT_ZERO_PAGE, sizeof(*params));

	params->hdr = *header;
	params->hdr.type_of_loader = LOADER_WITHOUT_ID;
	params->hdr.cmd_line_ptr = LAYOUT_CMDLINE;
	params->hdr.ramdisk_image = (uint32_t)initrd->address;
	params->hdr.ramdisk_size = (uint32_t)initrd->size;
	params->acpi_rsdp_addr = LAYOUT_ACPI;
	params->e820_entries = fill_memory_map(mem, params->e820_table);
}

static void write_pvh_info(const struct guest_mem *mem, const struct guest_region *initrd)
{
	struct pvh_info *info = low_memory(mem, LAYOUT_START_INFO, sizeof(*info));
	struct boot_e820_entry map[MEMORY_MAP_MAX];

	*info = (struct pvh_info){
		.magic = PVH_MAGIC,
		.version = PVH_VERSION,
		.cmdline_address = LAYOUT_CMDLINE,
		.rsdp_address = LAYOUT_ACPI,
		.memory_map_address = LAYOUT_START_INFO + offsetof(struct pvh_info, memory_map),
		.memory_map_count = fill_memory_map(mem, map),
		.initrd = { initrd->address, initrd->size },
	};
	for (unsigned int i = 0; i < info->memory_map_count; i++)
		info->memory_map[i] = (struct pvh_range){ map[i].addr, map[i].size, map[i].type };
	if (initrd->size) {
		info->module_count = 1;
		info->modules_address = LAYOUT_START_INFO + offsetof(struct pvh_info, initrd);
	}
}

void handoff_write(const struct guest_mem *mem, const struct kernel *kernel,
		   const struct guest_region *initrd, struct boot_entry *entry)
{
	if (kernel->protocol == BOOT_PVH) {
		write_gdt(mem, DESCRIPTOR_CODE_32);
		write_pvh_info(mem, initrd);
		*entry = (struct boot_entry){ BOOT_PVH, kernel->entry, LAYOUT_START_INFO };
	} else {
		write_gdt(mem, DESCRIPTOR_CODE_64);
		write_page_tables(mem);
		write_zero_page(mem, &kernel->header, initrd);
		*entry = (struct boot_entry){ BOOT_LINUX, kernel->entry, LAYOUT_ZERO_PAGE };
	}
}
