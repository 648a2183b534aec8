/* Section 4.8.3.7 of the ACPI 6.5 specification. */
#include "devices/acpi_sleep.h"

#define SLEEP_TYPE(value) (((value) >> 2) & 7)
#define SLEEP_ENABLE BIT(5)

static void acpi_sleep_write(struct io_device *io, uint64_t offset, unsigned int size,
			     uint64_t value)
{
	struct acpi_sleep *sleep = container_of(io, struct acpi_sleep, io);

	if ((value & SLEEP_ENABLE) && SLEEP_TYPE(value) == sleep->off_type)
		sleep->power->signal(sleep->power, POWER_OFF);
}

void acpi_sleep_init(struct acpi_sleep *sleep, struct power_line *power, uint8_t off_type)
{
	*sleep = (struct acpi_sleep){
		.io = { .write = acpi_sleep_write },
		.power = power,
		.off_type = off_type,
	};
}
