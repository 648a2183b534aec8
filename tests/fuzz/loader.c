#include "tests/fuzz/loader.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "boot/archive.h"
#include "boot/boot.h"

#define VCPUS_MAX 32
#define DEVICES_MAX 17

static int open_input(struct input in, const char *name)
{
	input_to_file(in, name);
	return open(name, O_RDONLY | O_CLOEXEC);
}

void loader_run(uint64_t ram_address, struct input in)
{
	struct input machine = next_step(&in), args = next_step(&in), kernel = next_step(&in);
	uint64_t size = (1 + take_u8(&machine)) * MIB;
	uint8_t flags = take_u8(&machine);
	struct boot_platform platform = { .vcpu_count = 1 + take_u8(&machine) % VCPUS_MAX };
	AUTO_FREE char *text = input_text(take_bytes(&args, BOOT_CMDLINE_SIZE - 1));
	AUTO_CLOSE int kernel_fd = open_input(kernel, "kernel");
	AUTO_CLOSE int initrd_fd = flags & 1 ? open_input(in, "initrd") : -1;
	struct boot_source source = {
		.kernel = { kernel_fd, "kernel" },
		.initrd = { initrd_fd, "initrd" },
		.args = flags & 2 ? text : NULL,
		.root = { flags & 4, flags & 8, flags & 16 ? "1234-01" : "" },
	};
	uint8_t *guarded =
		mmap(NULL, size + 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct guest_mem mem = { guarded + MIB, size, { { ram_address, size } }, 1 };
	struct boot_entry entry;

	platform.virtio_count = take_u8(&machine) % (DEVICES_MAX + 1);
	ck_assert(mprotect(mem.host, size, PROT_READ | PROT_WRITE) == 0);
	if (succeeds(boot_load(&mem, &source, &platform, &entry, &err)))
		ck_assert(guest_mem_readable(&mem, entry.pc, 1) &&
			  guest_mem_readable(&mem, entry.argument, 1));
	munmap(guarded, size + 2 * MIB);

	/* In guest memory, a read beyond its end would go unseen. */
	AUTO_FREE uint8_t *initrd = input_copy(in);

	archive_is_truncated(initrd, in.left);
}
