/*
 * hutch-lab runs a command on an emulated host that has working KVM.
 *
 *   hutch-lab ─┬─ QEMU ═ Debian's kernel ── lab-init ── the command
 *              └─ a virtiofsd for the host's root, and one for each shared directory
 *
 * The command's streams, signals and exit status travel over one virtio-serial port.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/options.h"

#define LAB_SHARES_MAX 16

struct lab {
	/* What the user asked for. */
	bool counted;
	bool network;
	uint64_t memory_mib;
	struct option_list copies;

	char programs_dir[PATH_MAX];
	char guest_dir[PATH_MAX];
	/* Real paths, none of them inside another. */
	char shares[LAB_SHARES_MAX][PATH_MAX];
	unsigned int share_count;

	/* A file in RAM for all that the kernel, QEMU and virtiofsd have to say. */
	int log_fd;
};

/* What differs between the architectures that a lab can have. */
struct lab_machine {
	const char *qemu;
	const char *const *qemu_args; /* ends with NULL */
	const char *kernel_args;
};

extern const struct lab_machine lab_machine;

/* Returns a file in RAM that holds the lab's first process, its plan and the kernel modules. */
MUST_CHECK int initramfs_create(const struct lab *lab, struct error *err);

enum export_mode {
	/* Read-only, and taken not to change: the lab remembers whatever it has looked at. */
	EXPORT_FROZEN,
	EXPORT_SHARED,
};

/* Starts a virtiofsd, and returns the socket on which QEMU talks to it. */
MUST_CHECK int export_start(const char *path, enum export_mode mode, int log_fd, struct error *err);

/* Starts the lab, and returns a socket that leads to its first process. */
MUST_CHECK int qemu_start(const struct lab *lab, struct error *err);
