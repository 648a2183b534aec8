/* What a state file holds: how the machine was configured, and then the state of its parts. */
#pragma once

#include "vmm/snapshot.h"
#include "vmm/snapshot/stamps.h"

/* The machine is paused. Fills an empty buffer with the whole file. */
MUST_CHECK int records_save(struct vm *vm, struct buf *out, struct error *err);

/* Each of these takes the next of the records. They are as hostile as the guest. */
MUST_CHECK int records_load_machine(struct state_reader *in, struct machine_config *machine,
				    struct boot_config *boot, struct error *err);
/* Returns 0 when there is no further device. */
MUST_CHECK int records_load_device(struct state_reader *in, struct device_config *config,
				   struct error *err);
/* Into a spec that has its interfaces. A snapshot need not have this record. */
MUST_CHECK int records_load_mmds(struct state_reader *in, struct vm_spec *spec, struct error *err);
/* In place of any that the spec has. */
MUST_CHECK int records_load_cpu(struct state_reader *in, struct vm_spec *spec, struct error *err);
MUST_CHECK int records_load_stamps(struct state_reader *in, struct stamps *stamps,
				   struct error *err);
/* All the rest, into a machine that has been built from that configuration. */
MUST_CHECK int records_load_parts(struct state_reader *in, struct vm *vm, bool advance_clock,
				  struct error *err);
