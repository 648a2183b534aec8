#pragma once

#include "base/metrics.h"

/*
 * Sets what each signal does, whatever was inherited. Those that end the process do so from their
 * handler, so that they work when the control thread is stuck. Other threads must block SIGTERM,
 * SIGINT, SIGQUIT and SIGABRT: their filters do not let them die by a signal.
 */
void signals_install(void);

extern struct signal_counts signal_counts;
extern const struct metric_field signal_metrics[], signal_seccomp_metrics[], signal_panic_metrics[];
