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

#define LAB_SHARES_MAX 16

/* What differs between the architectures that a lab can have. */
struct lab_machine {
	const char *arch;
	const char *qemu;
	const char *const *qemu_args; /* ends with NULL */
	const char *kernel_args;
};

struct lab {
	/* What the user asked for. */
	const struct lab_machine *machine;
	const char *root;  /* NULL for the host's own */
	const char *build; /* NULL for the installation that this program is part of */
	bool counted;
	bool network;
	uint64_t memory_mib;

	char root_dir[PATH_MAX];
	char working_dir[PATH_MAX];
	char programs_dir[PATH_MAX];
	char guest_dir[PATH_MAX];
	/* Real paths, none of them inside another. */
	char shares[LAB_SHARES_MAX][PATH_MAX];
	unsigned int share_count;
	struct buf copies; /* absolute paths, back to back with their NULs */

	/* Takes all that the kernel, QEMU and virtiofsd have to say. */
	int log_fd;
};

/* By the name that uname gives it, or this host's if that is NULL. */
const struct lab_machine *machine_find(const char *arch, struct error *err);

/* Finds the four directories, and shares the current one unless the lab needs its own. */
MUST_CHECK int files_locate(struct lab *lab, struct error *err);
MUST_CHECK int files_share(struct lab *lab, const char *path, struct error *err);
/* A program is copied with its libraries. */
MUST_CHECK int files_copy(struct lab *lab, const char *path, struct error *err);
/* Copies hutch's programs and its guest, as far as they are built. */
MUST_CHECK int files_copy_product(struct lab *lab, struct error *err);

/* Returns a file in RAM that holds the lab's first process, its plan and the kernel modules. */
MUST_CHECK int initramfs_create(const struct lab *lab, struct error *err);

/*
 * Starts a virtiofsd, and returns the socket on which QEMU talks to it. Export 0 is the lab's
 * root, read-only; the shares follow.
 */
MUST_CHECK int export_start(const struct lab *lab, unsigned int index, struct error *err);

/* Starts the lab, and returns a socket that leads to its first process. */
MUST_CHECK int qemu_start(const struct lab *lab, struct error *err);
