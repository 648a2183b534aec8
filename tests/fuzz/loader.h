/* Runs boot_load(). The steps are the machine, the command line, the kernel and the initrd. */
#pragma once

#include "tests/fuzz/fuzz.h"

void loader_run(uint64_t ram_address, struct input in);
