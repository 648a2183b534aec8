/*
 * The PC side of the guest. It takes its addresses and layouts from the specifications and not from
 * the monitor's headers, so that it checks them, and runs under other monitors too.
 */
#include <asm/bootparam.h>

#include "tests/bare/bare.h"

#define SERIAL_DATA 0x3f8
#define SERIAL_STATUS 0x3fd
#define SERIAL_HAS_INPUT BIT(0)
#define SERIAL_HAS_ROOM BIT(5)
#define I8042_COMMAND 0x64
#define I8042_RESET 0xfe
#define SLEEP_CONTROL 0x600
#define SLEEP_OFF (5 << 2 | BIT(5))
#define BOOT_TIMER 0xc0000000
#define BOOT_TIMER_MAGIC 123
#define LAPIC 0xfee00000
#define LAPIC_SPURIOUS (0xf0 / sizeof(uint32_t))
#define LAPIC_ENABLED 0x1ff
#define LAPIC_TIMER (0x320 / sizeof(uint32_t))
#define LAPIC_TIMER_COUNT (0x380 / sizeof(uint32_t))
#define TIMER_VECTOR 32
#define TIMER_PERIODIC BIT(17)
#define NAP_TICKS 4000000 /* of 2 ns */

#define TABLE_ENTRIES 512
#define PAGE_OPEN 0x67
#define PAGE_HUGE 0x80
#define MAPPED_GIB_MAX 80
#define RANGE_IS_RAM 1
#define PVH_MAGIC 0x336ec578

struct pvh_start_info {
	uint32_t magic, version, flags, module_count;
	const struct {
		uint64_t address, size;
	} * modules;
	const char *cmdline;
	uint64_t rsdp;
	const struct {
		uint64_t address, size;
		uint32_t type, reserved;
	} * ranges;
	uint32_t range_count;
};

/* What entry.S has and calls. */
extern volatile uint64_t pdpt[TABLE_ENTRIES];
_Noreturn void start_from_pvh(const struct pvh_start_info *info);
_Noreturn void start_from_zero_page(const struct boot_params *params);

static uint8_t port_read(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
	return value;
}

static void port_write(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

uint64_t arch_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

void arch_put_char(char c)
{
	while (!(port_read(SERIAL_STATUS) & SERIAL_HAS_ROOM))
		;
	port_write(SERIAL_DATA, (uint8_t)c);
}

char arch_get_char(void)
{
	while (!(port_read(SERIAL_STATUS) & SERIAL_HAS_INPUT))
		;
	return (char)port_read(SERIAL_DATA);
}

/*
 * A division by zero is the way to the handler in entry.S, which halts until the timer's next tick.
 * That is periodic, so that a tick which comes just before the halt, or is lost, is not the last.
 */
void arch_nap(void)
{
	static volatile uint32_t *lapic;

	if (!lapic) {
		lapic = arch_map(LAPIC, 1);
		lapic[LAPIC_SPURIOUS] = LAPIC_ENABLED;
		lapic[LAPIC_TIMER] = TIMER_VECTOR | TIMER_PERIODIC;
		lapic[LAPIC_TIMER_COUNT] = NAP_TICKS;
	}
	__asm__ volatile("div %%ecx" : : "c"(0), "b"(lapic) : "memory");
}

void arch_reset(void)
{
	port_write(I8042_COMMAND, I8042_RESET);
	for (;;)
		;
}

/* An entry that was absent is in no TLB, so user mode can add it by itself. */
static void map_gib(uint64_t gib)
{
	static _Alignas(4096) volatile uint64_t directories[MAPPED_GIB_MAX][TABLE_ENTRIES];
	static unsigned int used;

	if (gib < TABLE_ENTRIES && pdpt[gib])
		return;
	if (gib >= TABLE_ENTRIES || used == MAPPED_GIB_MAX)
		fail("cannot map the address");
	for (uint64_t i = 0; i < TABLE_ENTRIES; i++)
		directories[used][i] = (gib * GIB + i * 2 * MIB) | PAGE_HUGE | PAGE_OPEN;
	pdpt[gib] = (uintptr_t)directories[used++] | PAGE_OPEN;
}

void *arch_map(uint64_t address, uint64_t length)
{
	for (uint64_t gib = address / GIB; gib * GIB < address + length; gib++)
		map_gib(gib);
	return (void *)address;
}

volatile uint32_t *arch_virtio_window(unsigned int index)
{
	const char *text = boot_info.cmdline;
	uint64_t address;

	for (unsigned int i = 0; text && i <= index; i++)
		text = find_after(text, "virtio_mmio.device=");
	text = text ? find_after(text, "@") : NULL;
	return text && take_number(&text, &address) ? arch_map(address, 1) : NULL;
}

static void add_range(uint64_t address, uint64_t size, uint32_t type)
{
	if (type == RANGE_IS_RAM && boot_info.ram_count < ARRAY_SIZE(boot_info.ram)) {
		boot_info.ram[boot_info.ram_count].address = address;
		boot_info.ram[boot_info.ram_count++].size = size;
	}
}

void start_from_pvh(const struct pvh_start_info *info)
{
	if (info->magic != PVH_MAGIC)
		fail("the start info has no magic number");
	boot_info.protocol = "pvh";
	boot_info.cmdline = info->cmdline;
	if (info->module_count) {
		boot_info.initrd_address = info->modules[0].address;
		boot_info.initrd_size = info->modules[0].size;
	}
	for (unsigned int i = 0; i < info->range_count; i++)
		add_range(info->ranges[i].address, info->ranges[i].size, info->ranges[i].type);
	bare_main();
}

void start_from_zero_page(const struct boot_params *params)
{
	boot_info.protocol = "linux";
	boot_info.cmdline = arch_map(params->hdr.cmd_line_ptr, 1);
	boot_info.initrd_address = params->hdr.ramdisk_image;
	boot_info.initrd_size = params->hdr.ramdisk_size;
	for (unsigned int i = 0; i < params->e820_entries; i++)
		add_range(params->e820_table[i].addr, params->e820_table[i].size,
			  params->e820_table[i].type);
	bare_main();
}

/* PORT */
static void port_in(const uint64_t *arguments)
{
	print(" 0x%lx", (uint64_t)port_read((uint16_t)arguments[0]));
}

/* PORT VALUE */
static void port_out(const uint64_t *arguments)
{
	port_write((uint16_t)arguments[0], (uint8_t)arguments[1]);
}

static void boot_timer(const uint64_t *arguments)
{
	*(volatile uint8_t *)arch_map(BOOT_TIMER, 1) = BOOT_TIMER_MAGIC;
}

static void power_off(const uint64_t *arguments)
{
	port_write(SLEEP_CONTROL, SLEEP_OFF);
	for (;;)
		;
}

/* Idles for good, at no cost to the host. */
static void halt(const uint64_t *arguments)
{
	print("\n");
	__asm__ volatile("ud2");
}

/* A general protection fault, as user mode may not halt. */
static void triple_fault(const uint64_t *arguments)
{
	__asm__ volatile("hlt");
}

const struct command arch_commands[] = {
	{ "boot-timer", 0, boot_timer },
	{ "halt", 0, halt },
	{ "in", 1, port_in },
	{ "out", 2, port_out },
	{ "power-off", 0, power_off },
	{ "triple-fault", 0, triple_fault },
	{ 0 },
};
