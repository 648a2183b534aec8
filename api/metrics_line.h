/* What a line of metrics holds: each of Firecracker's groups, from whichever module counts it. */
#pragma once

#include "api/monitor.h"

/* Enough for the most devices, with the longest ids and the largest numbers. */
#define METRICS_LINE_SIZE (64 * KIB)

/* Starts every counter again from zero. Returns the length, which counts a newline. */
size_t metrics_line_format(const struct monitor *monitor, char line[METRICS_LINE_SIZE]);
