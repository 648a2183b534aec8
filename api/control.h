/*
 * The control thread. With an API it is one of its own, as operators find it by Firecracker's name,
 * and renaming the first thread would rename the process. The first then only handles signals.
 */
#pragma once

#include "api/flags.h"
#include "api/monitor.h"

/* Comes early, so that the thread installs its filter while the caller sets the monitor up. */
MUST_CHECK int control_prepare(const struct flags *flags, struct error *err);
/* Confines the caller, boots the config file if there is one, and serves until the machine ends. */
MUST_CHECK int control_run(struct monitor *monitor, struct error *err);
