/* The devices that only an aarch64 machine has. */
#pragma once

#include "devices/pl031.h"

struct arch_machine {
	int gic_fd;
	struct pl031 rtc;
};
