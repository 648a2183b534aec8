/*
 * The Arm side of the guest. It takes its addresses from the device tree and from Firecracker's
 * memory map, and not from the monitor's headers, so that it checks them.
 */
#include "tests/bare/bare.h"

#define SERIAL ((volatile uint8_t *)0x40002000)
#define SERIAL_DATA 0
#define SERIAL_STATUS 5
#define SERIAL_HAS_INPUT BIT(0)
#define SERIAL_HAS_ROOM BIT(5)
#define BOOT_TIMER 0x40000000
#define BOOT_TIMER_MAGIC 123
#define PSCI_SYSTEM_OFF 0x84000008
#define PSCI_SYSTEM_RESET 0x84000009
#define MAPPED_SIZE (512 * GIB)
#define VIRTIO_MAX 32

/* A flattened device tree is big-endian words: a header, and then tokens. */
enum {
	TREE_MAGIC,
	TREE_SIZE,
	TREE_TOKENS,
	TREE_STRINGS
};
enum {
	TOKEN_NODE = 1,
	TOKEN_PROPERTY = 3,
	TOKEN_END = 9
};

static uint64_t virtio_windows[VIRTIO_MAX];
static unsigned int virtio_count;

/* What entry.S calls. */
_Noreturn void start_from_tree(const uint32_t *header);
_Noreturn void on_exception(void);

uint64_t arch_ticks(void)
{
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

void arch_put_char(char c)
{
	while (!(SERIAL[SERIAL_STATUS] & SERIAL_HAS_ROOM))
		;
	SERIAL[SERIAL_DATA] = (uint8_t)c;
}

char arch_get_char(void)
{
	while (!(SERIAL[SERIAL_STATUS] & SERIAL_HAS_INPUT))
		;
	return (char)SERIAL[SERIAL_DATA];
}

void arch_nap(void)
{
}

static _Noreturn void end_by_psci(uint64_t function)
{
	for (;;)
		__asm__ volatile("mov x0, %0; hvc 0" : : "r"(function) : "x0", "memory");
}

void arch_reset(void)
{
	end_by_psci(PSCI_SYSTEM_RESET);
}

void on_exception(void)
{
	fail("an exception was taken");
}

void *arch_map(uint64_t address, uint64_t length)
{
	if (address + length > MAPPED_SIZE)
		fail("cannot map the address");
	return (void *)address;
}

volatile uint32_t *arch_virtio_window(unsigned int index)
{
	return index < virtio_count ? arch_map(virtio_windows[index], 1) : NULL;
}

static uint32_t one_cell(const uint32_t *cells)
{
	return __builtin_bswap32(*cells);
}

static uint64_t two_cells(const uint32_t *cells)
{
	return (uint64_t)one_cell(cells) << 32 | one_cell(cells + 1);
}

static bool equal(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

static void take_property(const char *node, const char *name, const uint32_t *value)
{
	if (equal(name, "bootargs"))
		boot_info.cmdline = (const char *)value;
	if (equal(name, "linux,initrd-start"))
		boot_info.initrd_address = two_cells(value);
	if (equal(name, "linux,initrd-end"))
		boot_info.initrd_size = two_cells(value) - boot_info.initrd_address;
	if (equal(name, "reg") && find_after(node, "virtio") && virtio_count < VIRTIO_MAX)
		virtio_windows[virtio_count++] = two_cells(value);
	if (equal(name, "reg") && find_after(node, "memory")) {
		boot_info.ram[boot_info.ram_count].address = two_cells(value);
		boot_info.ram[boot_info.ram_count++].size = two_cells(value + 2);
	}
}

void start_from_tree(const uint32_t *header)
{
	const char *strings = (const char *)header + one_cell(&header[TREE_STRINGS]), *node = "";
	const uint32_t *next = header + one_cell(&header[TREE_TOKENS]) / sizeof(*next);

	if (one_cell(&header[TREE_MAGIC]) != 0xd00dfeed)
		fail("the device tree has no magic number");
	for (uint32_t token; (token = one_cell(next++)) != TOKEN_END;) {
		if (token == TOKEN_NODE) {
			/* Its name is padded with NULs. */
			for (node = (const char *)next; one_cell(next++) & 0xff;)
				;
		} else if (token == TOKEN_PROPERTY) {
			take_property(node, strings + one_cell(next + 1), next + 2);
			next += 2 + (one_cell(next) + sizeof(*next) - 1) / sizeof(*next);
		}
	}
	boot_info.protocol = "linux";
	bare_main();
}

/* A load of a pair of registers, which KVM cannot decode, from where there is no RAM. */
static void bad_access(const uint64_t *arguments)
{
	__asm__ volatile("ldp x0, x1, [%0]" : : "r"((uint64_t)BOOT_TIMER) : "x0", "x1");
}

static void boot_timer(const uint64_t *arguments)
{
	*(volatile uint8_t *)BOOT_TIMER = BOOT_TIMER_MAGIC;
}

/* Answers with the virtual counter and its frequency. */
static void counter(const uint64_t *arguments)
{
	uint64_t count, hz;

	__asm__ volatile("isb; mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(count), "=r"(hz));
	print(" %lu %lu", count, hz);
}

/* Idles for good, at no cost to the host. */
static void halt(const uint64_t *arguments)
{
	for (print("\n");;)
		__asm__ volatile("wfi");
}

/* Answers with the register that lists the cryptographic instructions, among others. */
static void isar0(const uint64_t *arguments)
{
	uint64_t features;

	__asm__ volatile("mrs %0, id_aa64isar0_el1" : "=r"(features));
	print(" 0x%lx", features);
}

static void power_off(const uint64_t *arguments)
{
	end_by_psci(PSCI_SYSTEM_OFF);
}

const struct command arch_commands[] = {
	{ "bad-access", 0, bad_access },
	{ "boot-timer", 0, boot_timer },
	{ "counter", 0, counter },
	{ "halt", 0, halt },
	{ "isar0", 0, isar0 },
	{ "power-off", 0, power_off },
	{ 0 },
};

const struct command hostile_commands[] = { { 0 } };
