/* Puts a kernel in guest memory, with all that it needs to find the machine around it. */
#pragma once

#include "base/error.h"
#include "base/guest_mem.h"

#define BOOT_CMDLINE_SIZE 2048

/* The file is hostile. Its name is for messages. */
struct boot_file {
	int fd; /* -1 if there is none */
	const char *name;
};

struct boot_root {
	bool exists; /* if so, it is the first drive */
	bool read_only;
	const char *partuuid; /* empty if the file system is the whole drive */
};

struct boot_source {
	struct boot_file kernel;
	struct boot_file initrd;
	const char *args; /* the user's command line, or NULL for the default one */
	struct boot_root root;
};

/* The rest of the machine is the same every time: see the architecture's layout.h. */
struct boot_platform {
	unsigned int vcpu_count;
	unsigned int virtio_count;
};

enum boot_protocol {
	BOOT_LINUX, /* the architecture's own: on x86_64, the 64-bit entry */
	BOOT_PVH,
};

/* Where the first vCPU starts. */
struct boot_entry {
	enum boot_protocol protocol;
	uint64_t pc;
	uint64_t argument; /* the address of what the protocol hands to the kernel */
};

/* `mem` is all zeroes. After a failure it holds anything. */
MUST_CHECK int boot_load(const struct guest_mem *mem, const struct boot_source *source,
			 const struct boot_platform *platform, struct boot_entry *entry,
			 struct error *err);
