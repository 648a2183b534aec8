#pragma once

#include <stddef.h>

/* From the kernel's generator, which this waits for on a host that has only just booted. */
void random_fill(void *data, size_t length);
