/*
 * The tables of a hardware-reduced machine (ACPI 6.5, section 5.2), which has none of ACPI's fixed
 * registers or its interrupt. Each table is written before the one that points to it.
 */
#include <string.h>

#include "base/checked.h"
#include "boot/x86_64/firmware.h"
#include "boot/x86_64/layout.h"

#define OEM_ID "HUTCH "
#define TABLE_ALIGNMENT 8

struct rsdp {
	char signature[8];
	uint8_t checksum; /* of the fields before `length`, which are all that ACPI 1.0 had */
	char oem_id[6];
	uint8_t revision;
	uint32_t rsdt;
	uint32_t length;
	uint64_t xsdt;
	uint8_t extended_checksum;
	uint8_t reserved[3];
} PACKED;

struct table_header {
	char signature[4];
	uint32_t length;
	uint8_t revision;
	uint8_t checksum;
	char oem_id[6];
	char oem_table_id[8];
	uint32_t oem_revision;
	char creator_id[4];
	uint32_t creator_revision;
} PACKED;

struct generic_address {
	uint8_t space;
	uint8_t bit_width;
	uint8_t bit_offset;
	uint8_t access_size;
	uint64_t address;
} PACKED;

#define BYTE_PORT(port)                                                         \
	{                                                                       \
		.space = 1, .bit_width = 8, .access_size = 1, .address = (port) \
	}

struct fadt {
	uint8_t fixed_hardware[73];
	uint16_t boot_flags;
	uint8_t reserved;
	uint32_t flags;
	struct generic_address reset_register;
	uint8_t reset_value;
	uint16_t arm_boot_flags;
	uint8_t minor_version;
	uint64_t facs;
	uint64_t dsdt;
	struct generic_address fixed_registers[8];
	struct generic_address sleep_control;
	struct generic_address sleep_status;
	char hypervisor[8];
} PACKED;

_Static_assert(sizeof(struct table_header) + sizeof(struct fadt) == 276, "the FADT of ACPI 6");

#define BOOT_FLAG_NO_VGA BIT(2)
#define BOOT_FLAG_NO_CMOS_RTC BIT(5)

#define FADT_NO_FIXED_POWER_BUTTON BIT(4)
#define FADT_NO_FIXED_SLEEP_BUTTON BIT(5)
#define FADT_RESET_REGISTER BIT(10)
#define FADT_HARDWARE_REDUCED BIT(20)

struct madt {
	uint32_t local_apic_address;
	uint32_t flags;
} PACKED;

struct madt_local_apic {
	uint8_t type;
	uint8_t length;
	uint8_t processor_uid;
	uint8_t apic_id;
	uint32_t flags;
} PACKED;

struct madt_io_apic {
	uint8_t type;
	uint8_t length;
	uint8_t id;
	uint8_t reserved;
	uint32_t address;
	uint32_t first_interrupt;
} PACKED;

#define MADT_LOCAL_APIC 0
#define MADT_IO_APIC 1
#define MADT_ENABLED BIT(0)

/* Returns the table's offset, for close_table(). */
static size_t open_table(struct buf *out, const char *signature, uint8_t revision)
{
	struct table_header header = {
		.revision = revision,
		.oem_id = OEM_ID,
		.oem_table_id = "MICROVM ",
		.oem_revision = 1,
		.creator_id = "HTCH",
		.creator_revision = 1,
	};

	memcpy(header.signature, signature, sizeof(header.signature));
	buf_append_le(out, 0, align_up(out->length, TABLE_ALIGNMENT) - out->length);

	size_t offset = out->length;

	buf_append(out, &header, sizeof(header));
	return offset;
}

/* Returns the table's address in the guest. */
static uint64_t close_table(struct buf *out, size_t offset)
{
	if (!out->failed) {
		struct table_header *header = (struct table_header *)(out->data + offset);

		header->length = (uint32_t)(out->length - offset);
		header->checksum = firmware_checksum(header, header->length);
	}
	return LAYOUT_ACPI + offset;
}

static uint64_t add_dsdt(struct buf *out, const struct boot_platform *platform)
{
	size_t table = open_table(out, "DSDT", 2);

	dsdt_build(out, platform);
	return close_table(out, table);
}

static uint64_t add_fadt(struct buf *out, uint64_t dsdt)
{
	size_t table = open_table(out, "FACP", 6);
	const struct fadt fadt = {
		.boot_flags = BOOT_FLAG_NO_VGA | BOOT_FLAG_NO_CMOS_RTC,
		.flags = FADT_HARDWARE_REDUCED | FADT_RESET_REGISTER | FADT_NO_FIXED_POWER_BUTTON |
			 FADT_NO_FIXED_SLEEP_BUTTON,
		.reset_register = BYTE_PORT(LAYOUT_I8042_COMMAND_PORT),
		.reset_value = LAYOUT_I8042_RESET,
		.minor_version = 5,
		.dsdt = dsdt,
		.sleep_control = BYTE_PORT(LAYOUT_SLEEP_PORT),
		.sleep_status = BYTE_PORT(LAYOUT_SLEEP_PORT),
		.hypervisor = "hutch",
	};

	buf_append(out, &fadt, sizeof(fadt));
	return close_table(out, table);
}

static uint64_t add_madt(struct buf *out, unsigned int vcpu_count)
{
	size_t table = open_table(out, "APIC", 6);
	const struct madt madt = { .local_apic_address = LAYOUT_LAPIC };
	const struct madt_io_apic io_apic = {
		.type = MADT_IO_APIC,
		.length = sizeof(io_apic),
		.id = FIRMWARE_IOAPIC_ID,
		.address = LAYOUT_IOAPIC,
	};

	buf_append(out, &madt, sizeof(madt));
	buf_append(out, &io_apic, sizeof(io_apic));
	for (unsigned int id = 0; id < vcpu_count; id++) {
		const struct madt_local_apic apic = {
			.type = MADT_LOCAL_APIC,
			.length = sizeof(apic),
			.processor_uid = (uint8_t)id,
			.apic_id = (uint8_t)id,
			.flags = MADT_ENABLED,
		};

		buf_append(out, &apic, sizeof(apic));
	}
	return close_table(out, table);
}

static uint64_t add_xsdt(struct buf *out, const struct boot_platform *platform)
{
	uint64_t fadt = add_fadt(out, add_dsdt(out, platform));
	uint64_t madt = add_madt(out, platform->vcpu_count);
	size_t table = open_table(out, "XSDT", 1);

	buf_append_le(out, fadt, sizeof(fadt));
	buf_append_le(out, madt, sizeof(madt));
	return close_table(out, table);
}

void acpi_build(struct buf *out, const struct boot_platform *platform)
{
	struct rsdp rsdp = {
		.signature = "RSD PTR ",
		.oem_id = OEM_ID,
		.revision = 2,
		.length = sizeof(rsdp),
	};

	buf_append(out, &rsdp, sizeof(rsdp));
	rsdp.xsdt = add_xsdt(out, platform);
	rsdp.checksum = firmware_checksum(&rsdp, offsetof(struct rsdp, length));
	rsdp.extended_checksum = firmware_checksum(&rsdp, sizeof(rsdp));
	if (!out->failed)
		memcpy(out->data, &rsdp, sizeof(rsdp));
}
