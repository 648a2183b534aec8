/* The bindings are those in Linux's Documentation/devicetree/bindings. */
#include "boot/aarch64/device_tree.h"

#include <libfdt.h>

#include "base/random.h"
#include "base/text.h"
#include "boot/aarch64/layout.h"

#define RNG_SEED_SIZE 64
#define VMGENID_SIZE 16
#define SERIAL_CLOCK_HZ 1843200
#define BUS_CLOCK_HZ 24000000

enum phandle {
	PHANDLE_GIC = 1,
	PHANDLE_BUS_CLOCK,
};

/* The three cells of an interrupt are its kind, its number and its trigger. */
enum {
	SHARED = 0,
	PRIVATE = 1,
	RISING_EDGE = 1,
	HIGH_LEVEL = 4,
};

/* After libfdt's first failure nothing more is written, so that it is checked once, at the end. */
struct tree {
	void *fdt;
	int status;
};

static void open_node(struct tree *tree, const char *name)
{
	tree->status = tree->status ?: fdt_begin_node(tree->fdt, name);
}

static void close_node(struct tree *tree)
{
	tree->status = tree->status ?: fdt_end_node(tree->fdt);
}

static void put(struct tree *tree, const char *name, const void *value, size_t size)
{
	tree->status = tree->status ?: fdt_property(tree->fdt, name, value, (int)size);
}

/* A literal may hold several strings, with \0 between them. */
#define put_strings(tree, name, literal) put(tree, name, literal, sizeof(literal))

static void put_cell_array(struct tree *tree, const char *name, uint32_t *cells, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*cells); i++)
		cells[i] = cpu_to_fdt32(cells[i]);
	put(tree, name, cells, size);
}

#define put_cells(tree, name, ...) \
	put_cell_array(tree, name, (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))
#define TWO_CELLS(value) (uint32_t)((uint64_t)(value) >> 32), (uint32_t)(value)

static void open_node_at(struct tree *tree, const char *kind, uint64_t address)
{
	char name[64];

	text_format(name, sizeof(name), "%s@%jx", kind, (uintmax_t)address);
	open_node(tree, name);
}

static void open_range(struct tree *tree, const char *kind, uint64_t address, uint64_t size)
{
	open_node_at(tree, kind, address);
	put_cells(tree, "reg", TWO_CELLS(address), TWO_CELLS(size));
}

static void add_cpus(struct tree *tree, unsigned int count)
{
	open_node(tree, "cpus");
	put_cells(tree, "#address-cells", 1);
	put_cells(tree, "#size-cells", 0);
	for (unsigned int i = 0; i < count; i++) {
		open_node_at(tree, "cpu", layout_affinity(i));
		put_strings(tree, "device_type", "cpu");
		put_strings(tree, "compatible", "arm,armv8");
		put_strings(tree, "enable-method", "psci");
		put_cells(tree, "reg", layout_affinity(i));
		close_node(tree);
	}
	close_node(tree);

	open_node(tree, "psci");
	put_strings(tree, "compatible", "arm,psci-1.0\0arm,psci-0.2");
	put_strings(tree, "method", "hvc");
	close_node(tree);
}

static void add_memory(struct tree *tree, const struct guest_mem *mem)
{
	for (unsigned int i = 0; i < mem->region_count; i++) {
		const struct guest_region *region = &mem->regions[i];
		uint64_t start = MAX(region->address, LAYOUT_KERNEL);

		open_range(tree, "memory", start, region->address + region->size - start);
		put_strings(tree, "device_type", "memory");
		close_node(tree);
	}
}

static void add_chosen(struct tree *tree, const struct device_tree_contents *contents)
{
	const struct guest_region *initrd = &contents->initrd;
	uint8_t seed[RNG_SEED_SIZE];

	random_fill(seed, sizeof(seed));
	open_node(tree, "chosen");
	put(tree, "bootargs", contents->cmdline, strlen(contents->cmdline) + 1);
	put(tree, "rng-seed", seed, sizeof(seed));
	if (initrd->size) {
		put_cells(tree, "linux,initrd-start", TWO_CELLS(initrd->address));
		put_cells(tree, "linux,initrd-end", TWO_CELLS(initrd->address + initrd->size));
	}
	close_node(tree);
}

static void add_interrupt_controller(struct tree *tree, unsigned int vcpu_count)
{
	uint64_t redistributors = LAYOUT_GIC_REDISTRIBUTORS(vcpu_count);

	open_node_at(tree, "interrupt-controller", LAYOUT_GIC_DISTRIBUTOR);
	put_strings(tree, "compatible", "arm,gic-v3");
	put_cells(tree, "reg", TWO_CELLS(LAYOUT_GIC_DISTRIBUTOR),
		  TWO_CELLS(LAYOUT_GIC_DISTRIBUTOR_SIZE), TWO_CELLS(redistributors),
		  TWO_CELLS(LAYOUT_GIC_DISTRIBUTOR - redistributors));
	put(tree, "interrupt-controller", "", 0);
	put_cells(tree, "#interrupt-cells", 3);
	put_cells(tree, "#address-cells", 0);
	put_cells(tree, "phandle", PHANDLE_GIC);
	close_node(tree);
}

static void add_clocks(struct tree *tree)
{
	/* The secure, physical, virtual and hypervisor's timers, on KVM's lines for them. */
	open_node(tree, "timer");
	put_strings(tree, "compatible", "arm,armv8-timer");
	put_cells(tree, "interrupts", PRIVATE, 13, HIGH_LEVEL, PRIVATE, 14, HIGH_LEVEL, PRIVATE, 11,
		  HIGH_LEVEL, PRIVATE, 10, HIGH_LEVEL);
	put(tree, "always-on", "", 0);
	close_node(tree);

	/* Linux probes no PrimeCell that lacks a bus clock. */
	open_node(tree, "clock");
	put_strings(tree, "compatible", "fixed-clock");
	put_cells(tree, "#clock-cells", 0);
	put_cells(tree, "clock-frequency", BUS_CLOCK_HZ);
	put_cells(tree, "phandle", PHANDLE_BUS_CLOCK);
	close_node(tree);

	open_range(tree, "rtc", LAYOUT_RTC, LAYOUT_WINDOW_SIZE);
	put_strings(tree, "compatible", "arm,pl031\0arm,primecell");
	put_cells(tree, "clocks", PHANDLE_BUS_CLOCK);
	put_strings(tree, "clock-names", "apb_pclk");
	close_node(tree);
}

static void add_devices(struct tree *tree, unsigned int virtio_count)
{
	open_range(tree, "serial", LAYOUT_SERIAL, LAYOUT_WINDOW_SIZE);
	put_strings(tree, "compatible", "ns16550a");
	put_cells(tree, "clock-frequency", SERIAL_CLOCK_HZ);
	put_cells(tree, "interrupts", SHARED, LAYOUT_SERIAL_IRQ, RISING_EDGE);
	close_node(tree);

	open_range(tree, "vmgenid", LAYOUT_VMGENID, VMGENID_SIZE);
	put_strings(tree, "compatible", "microsoft,vmgenid");
	put_cells(tree, "interrupts", SHARED, LAYOUT_VMGENID_IRQ, RISING_EDGE);
	close_node(tree);

	for (unsigned int i = 0; i < virtio_count; i++) {
		open_range(tree, "virtio", LAYOUT_VIRTIO + i * LAYOUT_WINDOW_SIZE,
			   LAYOUT_WINDOW_SIZE);
		put_strings(tree, "compatible", "virtio,mmio");
		put_cells(tree, "interrupts", SHARED, LAYOUT_VIRTIO_IRQ + i, RISING_EDGE);
		put(tree, "dma-coherent", "", 0);
		close_node(tree);
	}
}

int device_tree_build(void *fdt, const struct device_tree_contents *contents, struct error *err)
{
	struct tree tree = { fdt, fdt_create(fdt, DEVICE_TREE_SIZE) ?: fdt_finish_reservemap(fdt) };

	open_node(&tree, "");
	put_strings(&tree, "model", "hutch");
	put_strings(&tree, "compatible", "linux,dummy-virt");
	put_cells(&tree, "#address-cells", 2);
	put_cells(&tree, "#size-cells", 2);
	put_cells(&tree, "interrupt-parent", PHANDLE_GIC);
	add_chosen(&tree, contents);
	add_cpus(&tree, contents->platform->vcpu_count);
	add_memory(&tree, contents->mem);
	add_interrupt_controller(&tree, contents->platform->vcpu_count);
	add_clocks(&tree);
	add_devices(&tree, contents->platform->virtio_count);
	close_node(&tree);

	int status = tree.status ?: fdt_finish(fdt);

	return status ? error_set(err, "cannot build the device tree: %s", fdt_strerror(status)) :
			0;
}
