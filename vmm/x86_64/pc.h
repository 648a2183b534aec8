/* The devices that only a PC has. */
#pragma once

#include "devices/acpi_sleep.h"
#include "devices/i8042.h"
#include "vmm/bus.h"

struct arch_machine {
	struct bus ports;
	struct i8042 i8042;
	struct acpi_sleep sleep;
	int keyboard_irq_fd;
};
