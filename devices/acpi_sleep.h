/*
 * The sleep control and status registers of hardware-reduced ACPI, as one byte. The only sleep is
 * "off", so the status never reports a wake-up, and there is no state.
 */
#pragma once

#include "devices/io.h"

#define ACPI_SLEEP_SIZE 1

struct acpi_sleep {
	struct io_device io;
	struct power_line *power;
	uint8_t off_type;
};

/* `off_type` is the sleep type that the DSDT gives for S5. */
void acpi_sleep_init(struct acpi_sleep *sleep, struct power_line *power, uint8_t off_type);
