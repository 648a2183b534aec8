/*
 * What firmware would tell a kernel about the machine. Each table is built for its fixed address.
 */
#pragma once

#include "base/buf.h"
#include "boot/boot.h"

/* The local APICs take the ids from 0 up. The I/O APIC's is in a space of its own. */
#define FIRMWARE_IOAPIC_ID 0

/* For LAYOUT_ACPI: the RSDP, then the tables that it leads to. `out` starts empty. */
void acpi_build(struct buf *out, const struct boot_platform *platform);
/* Appends the AML of the DSDT, for acpi_build(). */
void dsdt_build(struct buf *aml, const struct boot_platform *platform);
/* For LAYOUT_MP_TABLE: the floating pointer, then its table. `out` starts empty. */
void mptable_build(struct buf *out, const struct boot_platform *platform);

/* The byte that makes the sum of these bytes and itself zero. */
static inline uint8_t firmware_checksum(const void *data, size_t length)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < length; i++)
		sum += ((const uint8_t *)data)[i];
	return (uint8_t)-sum;
}
