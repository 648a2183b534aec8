/* Where the metrics go, and when. docs/metrics.md says what they mean. */
#pragma once

#include "api/objects.h"

extern const struct api_object metrics_object;

/* Only once, and before the machine starts. Without it, the others do nothing. */
MUST_CHECK int metrics_open(struct monitor *monitor, const char *path, struct error *err);
/* Writes the first line, and has one written each minute while the machine runs. */
void metrics_start(void);
/* Writes a line. A FIFO that has no room for one is no failure: the counts wait for the next. */
MUST_CHECK int metrics_flush(struct error *err);
/* For the way out. Safe in a signal handler, on any thread. */
void metrics_flush_last(void);
