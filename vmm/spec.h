/*
 * What a machine is to be made of. Each setter checks its part against the others and opens the
 * part's files at once. A setter that fails changes nothing.
 */
#pragma once

#include "boot/boot.h"
#include "devices/balloon.h"
#include "devices/blk.h"
#include "devices/mmds.h"
#include "devices/net.h"
#include "devices/rng.h"
#include "devices/vsock.h"
#include "vmm/cpu_config.h"
#include "vmm/ram.h"

#define VM_VCPUS_MAX 32
#define VM_DEVICES_MAX 17
/* Far beyond any host, and well within what one of KVM's memory slots can hold. */
#define MEM_SIZE_MAX_MIB (4 * MIB)

struct machine_config {
	uint32_t vcpu_count;
	uint64_t mem_size_mib;
	bool smt;
	bool track_dirty_pages;
	enum huge_pages huge_pages;
};

struct boot_config {
	bool has_args; /* empty arguments are not the same as none */
	char args[BOOT_CMDLINE_SIZE];
	char kernel_path[PATH_MAX];
	char initrd_path[PATH_MAX]; /* empty if there is none */
};

/* In the order in which the guest finds them. */
enum device_kind {
	DEVICE_BALLOON,
	DEVICE_BLK,
	DEVICE_NET,
	DEVICE_VSOCK,
	DEVICE_RNG,
};

struct device_config {
	enum device_kind kind;
	union {
		struct balloon_config balloon;
		struct blk_config blk;
		struct net_config net;
		struct vsock_config vsock;
		struct rng_config rng;
	};
};

struct spec_device {
	struct virtio_dev *dev;
	struct device_config config;
};

struct vm_spec {
	struct machine_config machine;
	struct cpu_config *cpu; /* NULL until it has been set */
	int kernel_fd;		/* -1 until `boot` has been set */
	int initrd_fd;
	unsigned int device_count;
	struct spec_device *devices[VM_DEVICES_MAX]; /* by kind, with the root drive first */
	struct mmds mmds;
	struct boot_config boot;
};

/* One vCPU, 128 MiB, and nothing else. */
void spec_init(struct vm_spec *spec);
void spec_destroy(struct vm_spec *spec);

MUST_CHECK int spec_set_machine(struct vm_spec *spec, const struct machine_config *config,
				struct error *err);
MUST_CHECK int spec_set_cpu(struct vm_spec *spec, const struct cpu_config *config,
			    struct error *err);
MUST_CHECK int spec_set_boot(struct vm_spec *spec, const struct boot_config *config,
			     struct error *err);
/* Replaces the device of the same kind and id, if there is one. A kind with no id has just one. */
MUST_CHECK int spec_put_device(struct vm_spec *spec, const struct device_config *config,
			       struct error *err);

/* Whether a balloon of that size fits the machine. */
MUST_CHECK int spec_check_balloon(const struct machine_config *machine, uint32_t amount_mib,
				  struct error *err);

/* NULL if there is none. */
const struct blk_config *spec_root_drive(const struct vm_spec *spec);
/* The id of a kind that has none is "". */
const char *spec_device_id(const struct device_config *config);
/* NULL if there is no such device. */
struct spec_device *spec_find_device(const struct vm_spec *spec, enum device_kind kind,
				     const char *id);
