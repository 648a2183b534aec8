/* The devices that a kernel cannot find by probing. */
#include "base/text.h"
#include "boot/x86_64/aml.h"
#include "boot/x86_64/firmware.h"
#include "boot/x86_64/layout.h"

#define SERIAL_PORT_COUNT 8
#define NOTIFY_CHANGED 0x80

static void add_serial(struct buf *aml)
{
	size_t device = aml_open_device(aml, "COM1");

	aml_name(aml, "_HID");
	aml_eisa_id(aml, "PNP0501");
	aml_name(aml, "_CRS");

	size_t resources = aml_open_resources(aml);

	aml_ports(aml, LAYOUT_SERIAL_PORT, SERIAL_PORT_COUNT);
	aml_interrupt(aml, LAYOUT_SERIAL_IRQ);
	aml_close_resources(aml, resources);
	aml_close(aml, device);
}

/* It is there to carry Ctrl-Alt-Del. */
static void add_keyboard(struct buf *aml)
{
	size_t device = aml_open_device(aml, "PS2K");

	aml_name(aml, "_HID");
	aml_eisa_id(aml, "PNP0303");
	aml_name(aml, "_CRS");

	size_t resources = aml_open_resources(aml);

	aml_ports(aml, LAYOUT_I8042_PORT, 1);
	aml_ports(aml, LAYOUT_I8042_COMMAND_PORT, 1);
	aml_interrupt(aml, LAYOUT_I8042_IRQ);
	aml_close_resources(aml, resources);
	aml_close(aml, device);
}

static void add_virtio(struct buf *aml, unsigned int index)
{
	char name[sizeof("V000")];

	text_format(name, sizeof(name), "V%03u", index);

	size_t device = aml_open_device(aml, name);

	aml_name(aml, "_HID");
	aml_string(aml, "LNRO0005");
	aml_name(aml, "_UID");
	aml_integer(aml, index);
	aml_name(aml, "_CCA"); /* its DMA is coherent with the caches */
	aml_integer(aml, 1);
	aml_name(aml, "_CRS");

	size_t resources = aml_open_resources(aml);

	aml_memory(aml, LAYOUT_VIRTIO + index * LAYOUT_VIRTIO_SIZE, LAYOUT_VIRTIO_SIZE);
	aml_interrupt(aml, LAYOUT_VIRTIO_IRQ + index);
	aml_close_resources(aml, resources);
	aml_close(aml, device);
}

static void add_generation_id(struct buf *aml)
{
	size_t device = aml_open_device(aml, "VGEN");

	aml_name(aml, "_HID");
	aml_string(aml, "VMGENCTR");
	aml_name(aml, "_CID");
	aml_string(aml, "VM_Gen_Counter");
	aml_name(aml, "ADDR");

	size_t halves = aml_open_package(aml, 2);

	aml_integer(aml, LAYOUT_VMGENID);
	aml_integer(aml, 0);
	aml_close(aml, halves);
	aml_close(aml, device);
}

static void add_event_device(struct buf *aml)
{
	size_t device = aml_open_device(aml, "GED_");

	aml_name(aml, "_HID");
	aml_string(aml, "ACPI0013");
	aml_name(aml, "_CRS");

	size_t resources = aml_open_resources(aml);

	aml_interrupt(aml, LAYOUT_VMGENID_IRQ);
	aml_close_resources(aml, resources);

	size_t on_interrupt = aml_open_method(aml, "_EVT", 1);

	aml_notify(aml, "VGEN", NOTIFY_CHANGED);
	aml_close(aml, on_interrupt);
	aml_close(aml, device);
}

static void add_power_off(struct buf *aml)
{
	aml_name(aml, "_S5_");

	size_t package = aml_open_package(aml, 2);

	aml_integer(aml, LAYOUT_SLEEP_TYPE_OFF);
	aml_integer(aml, 0); /* for a second control register, which there is not */
	aml_close(aml, package);
}

void dsdt_build(struct buf *aml, const struct boot_platform *platform)
{
	size_t bus = aml_open_scope(aml, "_SB_");

	add_serial(aml);
	add_keyboard(aml);
	for (unsigned int i = 0; i < platform->virtio_count; i++)
		add_virtio(aml, i);
	add_generation_id(aml);
	add_event_device(aml);
	aml_close(aml, bus);
	add_power_off(aml);
}
