/* The drives' part in saving and loading. docs/layers.md says what it promises. */
#pragma once

#include "vmm/snapshot.h"

/* For each of the spec's devices, how far its freeze has come. All zeroes at first. */
struct drive_freezes {
	struct drive_freeze {
		const char *top_layer; /* NULL unless a freeze is under way */
		size_t old_layers_length;
	} all[VM_DEVICES_MAX];
};

/* A save calls these in order, up to its first failure, and then drives_cancel(). */

/* Makes the new top layers. The target must outlive the save. */
MUST_CHECK int drives_prepare(struct drive_freezes *freezes, struct vm *vm,
			      const struct snapshot_target *target, struct error *err);
/* In the pause: moves on to them, and notes in each drive's configuration what it held. */
MUST_CHECK int drives_pin(struct vm *vm, struct error *err);
/* Once that configuration has been saved: adds the new layers to it. */
void drives_list_new_layers(const struct drive_freezes *freezes, struct vm *vm);
/* In the writer. */
MUST_CHECK int drives_sync(const struct drive_freezes *freezes, struct vm *vm, struct error *err);
MUST_CHECK int drives_seal(const struct drive_freezes *freezes, struct vm *vm, struct error *err);
/* Puts the drives back as they were. Adds to the save's error the name of any that cannot be. */
void drives_cancel(const struct drive_freezes *freezes, struct vm *vm, struct error *err);

/* Turns a drive's saved configuration into that of the machine being loaded. */
MUST_CHECK int drives_override(struct blk_config *config, const struct snapshot_source *source,
			       struct error *err);
