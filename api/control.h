/*
 * The control thread. With an API it is one of its own, as operators find it by Firecracker's name,
 * and renaming the first thread would rename the process. The first then only handles signals.
 */
#pragma once

#include "api/flags.h"
#include "api/monitor.h"

/*
 * Confines the process, boots the config file if there is one, and serves until the machine ends.
 */
MUST_CHECK int control_run(struct monitor *monitor, const struct flags *flags, struct error *err);
