/* Intel's MultiProcessor Specification 1.4: CPUs and interrupt wiring for a kernel without ACPI. */
#include "boot/x86_64/firmware.h"
#include "boot/x86_64/layout.h"

#define REVISION 4
#define LAPIC_VERSION 0x14
#define IOAPIC_VERSION 0x11
#define ISA_BUS_ID 0
#define ALL_LAPICS 0xff

#define FLAG_ENABLED BIT(0)
#define FLAG_BOOT_CPU BIT(1)
#define FEATURE_FPU BIT(0)
#define FEATURE_APIC BIT(9)

enum entry_type {
	ENTRY_CPU,
	ENTRY_BUS,
	ENTRY_IOAPIC,
	ENTRY_IOAPIC_INPUT,
	ENTRY_LAPIC_INPUT,
};

enum signal_type {
	SIGNAL_VECTORED = 0,
	SIGNAL_NMI = 1,
	SIGNAL_FROM_PIC = 3,
};

struct floating_pointer {
	char signature[4];
	uint32_t table;
	uint8_t paragraphs;
	uint8_t revision;
	uint8_t checksum;
	uint8_t features[5];
} PACKED;

struct table_header {
	char signature[4];
	uint16_t length;
	uint8_t revision;
	uint8_t checksum;
	char oem_id[8];
	char product_id[12];
	uint8_t oem_table[6];
	uint16_t entry_count;
	uint32_t lapic_address;
	uint8_t extended_table[4];
} PACKED;

struct cpu_entry {
	uint8_t type;
	uint8_t apic_id;
	uint8_t apic_version;
	uint8_t flags;
	uint32_t signature;
	uint32_t features;
	uint8_t reserved[8];
} PACKED;

struct bus_entry {
	uint8_t type;
	uint8_t id;
	char name[6];
} PACKED;

struct ioapic_entry {
	uint8_t type;
	uint8_t id;
	uint8_t version;
	uint8_t flags;
	uint32_t address;
} PACKED;

struct input_entry {
	uint8_t type;
	uint8_t signal;
	uint16_t flags; /* 0: as on its bus, which for ISA is edge-triggered and active high */
	uint8_t bus;
	uint8_t irq;
	uint8_t apic_id;
	uint8_t pin;
} PACKED;

/* Each of these returns how many entries it added. */

static unsigned int add_cpus(struct buf *entries, unsigned int count)
{
	for (unsigned int id = 0; id < count; id++) {
		const struct cpu_entry cpu = {
			.type = ENTRY_CPU,
			.apic_id = (uint8_t)id,
			.apic_version = LAPIC_VERSION,
			.flags = FLAG_ENABLED | (id == 0 ? FLAG_BOOT_CPU : 0),
			.features = FEATURE_FPU | FEATURE_APIC,
		};

		buf_append(entries, &cpu, sizeof(cpu));
	}
	return count;
}

static unsigned int add_bus_and_ioapic(struct buf *entries)
{
	const struct bus_entry bus = { ENTRY_BUS, ISA_BUS_ID, "ISA   " };
	const struct ioapic_entry ioapic = {
		ENTRY_IOAPIC, FIRMWARE_IOAPIC_ID, IOAPIC_VERSION, FLAG_ENABLED, LAYOUT_IOAPIC,
	};

	buf_append(entries, &bus, sizeof(bus));
	buf_append(entries, &ioapic, sizeof(ioapic));
	return 2;
}

static unsigned int add_ioapic_inputs(struct buf *entries)
{
	for (uint8_t pin = 0; pin < LAYOUT_IOAPIC_PINS; pin++) {
		const struct input_entry input = {
			.type = ENTRY_IOAPIC_INPUT,
			.signal = SIGNAL_VECTORED,
			.bus = ISA_BUS_ID,
			.irq = pin,
			.apic_id = FIRMWARE_IOAPIC_ID,
			.pin = pin,
		};

		buf_append(entries, &input, sizeof(input));
	}
	return LAYOUT_IOAPIC_PINS;
}

static unsigned int add_lapic_inputs(struct buf *entries)
{
	static const struct input_entry inputs[] = {
		{ ENTRY_LAPIC_INPUT, SIGNAL_FROM_PIC, .apic_id = 0, .pin = 0 },
		{ ENTRY_LAPIC_INPUT, SIGNAL_NMI, .apic_id = ALL_LAPICS, .pin = 1 },
	};

	buf_append(entries, inputs, sizeof(inputs));
	return ARRAY_SIZE(inputs);
}

static void add_floating_pointer(struct buf *out)
{
	struct floating_pointer pointer = {
		.signature = "_MP_",
		.table = LAYOUT_MP_TABLE + sizeof(pointer),
		.paragraphs = 1,
		.revision = REVISION,
	};

	pointer.checksum = firmware_checksum(&pointer, sizeof(pointer));
	buf_append(out, &pointer, sizeof(pointer));
}

void mptable_build(struct buf *out, const struct boot_platform *platform)
{
	AUTO_BUF struct buf entries = { 0 };
	struct table_header header = {
		.signature = "PCMP",
		.revision = REVISION,
		.oem_id = "HUTCH   ",
		.product_id = "MICROVM     ",
		.lapic_address = LAYOUT_LAPIC,
	};

	header.entry_count += add_cpus(&entries, platform->vcpu_count);
	header.entry_count += add_bus_and_ioapic(&entries);
	header.entry_count += add_ioapic_inputs(&entries);
	header.entry_count += add_lapic_inputs(&entries);
	header.length = (uint16_t)(sizeof(header) + entries.length);
	header.checksum = firmware_checksum(&header, sizeof(header)) +
			  firmware_checksum(entries.data, entries.length);

	add_floating_pointer(out);
	buf_append(out, &header, sizeof(header));
	buf_append(out, entries.data, entries.length);
	out->failed |= entries.failed;
}
