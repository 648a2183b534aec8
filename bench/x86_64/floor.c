/*
 * Usage: floor [WHATEVER A JAILER ADDS] KERNEL MIB
 *
 * The least that runs the freestanding guest: a VM, its RAM, one vCPU, and the sending half of a
 * serial port. It has no jail, filter, API, thread or interrupt controller, and trusts its kernel.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SERIAL_DATA 0x3f8
#define SERIAL_HAS_ROOM 0x20
#define START_INFO 0x6000
#define CMDLINE 0x6100
#define PVH_MAGIC 0x336ec578
#define PVH_NOTE_ENTRY_OFFSET 16
#define CPUID_LONG_MODE (1 << 29)

#define MUST(call) must((long)(call), #call)

static long must(long result, const char *call)
{
	if (result == -1)
		err(EXIT_FAILURE, "%s", call);
	return result;
}

/* Returns the address of the PVH entry. */
static uint32_t load(char *ram, const char *path)
{
	int fd = (int)MUST(open(path, O_RDONLY));
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr segments[8];
	} head;
	uint32_t entry = 0;

	MUST(read(fd, &head, sizeof(head)));
	for (Elf64_Phdr *it = head.segments; it < head.segments + head.file.e_phnum; it++) {
		if (it->p_type == PT_LOAD)
			MUST(pread(fd, ram + it->p_paddr, it->p_filesz, (off_t)it->p_offset));
		else if (it->p_type == PT_NOTE)
			memcpy(&entry, ram + it->p_paddr + PVH_NOTE_ENTRY_OFFSET, sizeof(entry));
	}
	memcpy(ram + START_INFO, (uint64_t[]){ PVH_MAGIC, 0, 0, CMDLINE }, 4 * sizeof(uint64_t));
	memcpy(ram + CMDLINE, "bare=\"halt\"", sizeof("bare=\"halt\""));
	return entry;
}

static void set_up(int vcpu, uint32_t entry)
{
	struct {
		uint32_t count, padding;
		struct kvm_cpuid_entry2 only;
	} cpuid = { 1, 0, { .function = 0x80000001, .edx = CPUID_LONG_MODE } };
	struct kvm_regs regs = { .rip = entry, .rbx = START_INFO, .rflags = 2 };
	struct kvm_sregs sregs;

	MUST(ioctl(vcpu, KVM_SET_CPUID2, &cpuid));
	MUST(ioctl(vcpu, KVM_GET_SREGS, &sregs));
	sregs.cs = sregs.ds = (struct kvm_segment){
		.limit = UINT32_MAX, .type = 3, .present = 1, .s = 1, .db = 1, .g = 1
	};
	sregs.cs.type = 11;
	sregs.ss = sregs.es = sregs.ds;
	sregs.cr0 = 1;
	MUST(ioctl(vcpu, KVM_SET_SREGS, &sregs));
	MUST(ioctl(vcpu, KVM_SET_REGS, &regs));
}

static void run(int vcpu)
{
	size_t size = 2 * (size_t)getpagesize();
	struct kvm_run *shared = (void *)MUST(mmap(NULL, size, PROT_WRITE, MAP_SHARED, vcpu, 0));

	while (MUST(ioctl(vcpu, KVM_RUN, 0)) == 0 && shared->exit_reason == KVM_EXIT_IO) {
		char *data = (char *)shared + shared->io.data_offset;

		if (shared->io.direction == KVM_EXIT_IO_IN)
			*data = SERIAL_HAS_ROOM;
		else if (shared->io.port == SERIAL_DATA)
			MUST(write(STDOUT_FILENO, data, 1));
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(EXIT_FAILURE, "usage: floor KERNEL MIB");

	size_t size = strtoul(argv[argc - 1], NULL, 10) << 20;
	char *ram = (void *)MUST(
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct kvm_userspace_memory_region slot = { .memory_size = size,
						    .userspace_addr = (uintptr_t)ram };
	int kvm = (int)MUST(open("/dev/kvm", O_RDWR));
	int vm = (int)MUST(TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0)));

	MUST(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot));

	int vcpu = (int)MUST(ioctl(vm, KVM_CREATE_VCPU, 0));

	set_up(vcpu, load(ram, argv[argc - 2]));
	run(vcpu);
	return EXIT_SUCCESS;
}
