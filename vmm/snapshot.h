/* Saving a machine to two files, and making one from them. docs/snapshots.md has the formats. */
#pragma once

#include "vmm/vm.h"

enum snapshot_type {
	SNAPSHOT_FULL,
	SNAPSHOT_DIFF, /* the pages written since the last save or load */
};

struct freeze_request {
	char id[DEVICE_ID_SIZE];
	char top_layer[PATH_MAX];
};

struct snapshot_target {
	enum snapshot_type type;
	bool live; /* a forked writer copies memory, while the machine is free to run */
	char state_path[PATH_MAX];
	char memory_path[PATH_MAX]; /* empty if the client saves memory by itself */
	unsigned int freeze_count;
	struct freeze_request freezes[VM_DEVICES_MAX];
};

/* NULL if that drive is not to be frozen. */
const char *snapshot_new_top_layer(const struct snapshot_target *target, const char *id);

struct snapshot_result {
	const struct snapshot_target *target;
	const struct error *err; /* NULL after a success */
	uint64_t pause_us;	 /* how long the machine had to stand still */
	const struct vm_spec *spec;
};

typedef void snapshot_done(void *arg, const struct snapshot_result *result);

/*
 * Calls `done` once, on the control loop: before returning, or for a live snapshot perhaps later.
 * Only a live snapshot takes a machine that is running. A failure loses no earlier snapshot and no
 * record of a dirty page.
 */
void snapshot_save(struct vm *vm, const struct snapshot_target *target, snapshot_done *done,
		   void *arg);

enum memory_backend {
	MEMORY_BACKEND_FILE,
	MEMORY_BACKEND_UFFD, /* the path is the socket of a page server */
};

struct net_override {
	char id[DEVICE_ID_SIZE];
	char tap_name[IFNAMSIZ];
};

struct drive_override {
	char id[DEVICE_ID_SIZE];
	bool is_flattened; /* the caller vouches that `path` holds what the saved layers did */
	bool has_layers;
	struct buf layers;
	char path[PATH_MAX];	  /* empty: as saved */
	char top_layer[PATH_MAX]; /* if not empty, it goes on the other layers */
};

/* For `huge_pages` below, in place of one of the kinds. */
#define HUGE_PAGES_AS_SAVED (HUGE_PAGES_TRANSPARENT + 1)

struct snapshot_source {
	enum memory_backend backend;
	bool track_dirty_pages;
	unsigned int huge_pages;
	bool advance_clock; /* by the time that has passed since the save */
	uint32_t net_override_count;
	struct net_override net_overrides[VM_DEVICES_MAX];
	char vsock_path[MEMBER_SIZE(struct vsock_config, uds_path)]; /* empty: as saved */
	char state_path[PATH_MAX];
	char memory_path[PATH_MAX];
	unsigned int drive_override_count;
	struct drive_override drive_overrides[VM_DEVICES_MAX];
};

/* Refuses, before anything has changed, what this architecture cannot do. */
MUST_CHECK int snapshot_check_source(const struct snapshot_source *source, struct error *err);

/*
 * Fills in a spec that is still as spec_init() left it, and returns its machine, paused. After a
 * failure it returns NULL, and the caller exits.
 */
MUST_CHECK struct vm *snapshot_load(struct vm_spec *spec, struct vm_host *host,
				    const struct snapshot_source *source, struct error *err);
