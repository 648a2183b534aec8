/* The process's one microVM, from its first setting to its end. */
#pragma once

#include "vmm/snapshot.h"

/* The release of Firecracker whose API this is. */
#define FIRECRACKER_VERSION "1.16.1"

struct monitor {
	const char *id;
	struct loop loop; /* the control loop, which quits when the machine ends */
	struct vm_host host;
	struct vm *vm;		     /* NULL until it has booted */
	bool is_configured;	     /* a client has tried to set a part of the spec */
	const struct error *failure; /* why the loop has quit, unless the guest ended cleanly */
	struct vm_spec spec;
};

enum monitor_phase {
	ANY_TIME,
	BEFORE_BOOT,
	BEFORE_BOOT_OR_BY_PCI, /* afterwards it would be hot-plug */
	AFTER_BOOT,
};

/* The caller has set `id` and the host's switches, and zeroed the rest. */
MUST_CHECK int monitor_init(struct monitor *monitor, struct error *err);
MUST_CHECK int monitor_check_phase(const struct monitor *monitor, enum monitor_phase phase,
				   struct error *err);
/* After a failure, the monitor is as it was. */
MUST_CHECK int monitor_boot(struct monitor *monitor, struct error *err);
/* Leaves the machine paused. A snapshot that fails to load makes the control loop quit. */
MUST_CHECK int monitor_restore(struct monitor *monitor, const struct snapshot_source *source,
			       struct error *err);
