/*
 * Firecracker's boot timer: a guest that writes the byte 123 to it has the time of its boot logged.
 * Its clocks are those of one process, so it has no state to save.
 */
#pragma once

#include "devices/io.h"

#define BOOT_TIMER_SIZE 0x1000

struct boot_timer {
	struct io_device io;
	uint64_t start_ns;
	uint64_t start_cpu_ns;
};

/* Starts the clocks. */
void boot_timer_init(struct boot_timer *timer);
