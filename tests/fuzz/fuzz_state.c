/*
 * A snapshot's state file, loaded into a whole machine and saved again. KVM is a stand-in that
 * agrees to everything but one call. After the settings, each step is a record: its depth, its tag
 * and its first bytes. Lengths and the checksum are filled in.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/formats/state_file.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tap.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/snapshot/records.h"

#define DEPTH_MAX 6
#define RAM_SIZE (4 * MIB)
#define DISK_SIZE (64 * KIB)
#define RUN_SIZE (8 * KIB)
#define TSC_KHZ 1000000
#define READ_ONLY_MSR 0xff

static uint8_t calls_until_failure;

STAND_IN(int, open64, const char *path, int flags, mode_t mode)
{
	return openat(AT_FDCWD, text_equal(path, "/dev/kvm") ? "/dev/null" : path, flags, mode);
}

static int open_vcpu(void)
{
	int fd = memfd_create("vcpu", MFD_CLOEXEC);

	ck_assert(ftruncate(fd, RUN_SIZE) == 0);
	return fd;
}

static int set_msrs(const struct kvm_msrs *msrs)
{
	uint32_t done = 0;

	while (done < msrs->nmsrs && msrs->entries[done].index != READ_ONLY_MSR)
		done++;
	return (int)done;
}

static int get_cpuid(struct kvm_cpuid2 *cpuid)
{
	cpuid->nent = 2;
	cpuid->entries[0] = (struct kvm_cpuid_entry2){ .function = 1, .edx = 0xffff };
	cpuid->entries[1] = (struct kvm_cpuid_entry2){ .function = 0x80000007, .edx = BIT(8) };
	return 0;
}

STAND_IN(int, ioctl, int fd, unsigned long request, void *argument)
{
	if (calls_until_failure && !--calls_until_failure) {
		errno = EINVAL;
		return -1;
	}
	switch (request) {
	case KVM_GET_API_VERSION:
		return KVM_API_VERSION;
	case KVM_CHECK_EXTENSION:
		return 1;
	case KVM_CREATE_VM:
	case KVM_CREATE_VCPU:
		return open_vcpu();
	case KVM_GET_VCPU_MMAP_SIZE:
		return RUN_SIZE;
	case KVM_GET_SUPPORTED_CPUID:
	case KVM_GET_CPUID2:
		return get_cpuid(argument);
	case KVM_GET_TSC_KHZ:
		return TSC_KHZ;
	case KVM_SET_TSC_KHZ:
		return (uintptr_t)argument == TSC_KHZ ? 0 : -1;
	case KVM_GET_MSR_INDEX_LIST:
		return ((struct kvm_msr_list *)argument)->nmsrs = 0;
	case KVM_GET_MSRS:
	case KVM_SET_MSRS:
		return set_msrs(argument);
	default:
		return 0;
	}
}

/* Every byte of every stamp is 1. */
static void write_memory_and_disk(void)
{
	AUTO_CLOSE int memory = creat("memory", 0600);
	AUTO_CLOSE int disk = creat("disk", 0600);
	uint8_t stamp[STAMP_SIZE];

	memset(stamp, 1, sizeof(stamp));
	ck_assert(ftruncate(memory, RAM_SIZE) == 0 && ftruncate(disk, DISK_SIZE) == 0);
	for (uint64_t i = 0; i < STAMP_COUNT; i++)
		ck_assert(fd_pwrite_all(memory, stamp, sizeof(stamp),
					arch_layout.stamps + i * arch_layout.stamp_stride) == 0);
}

static void write_state(struct input envelope, struct input in)
{
	AUTO_BUF struct buf file = { 0 };
	size_t begun[DEPTH_MAX] = { 0 }, depth = 0, length = take_u16(&envelope);
	struct input step;

	state_file_begin(&file, arch_layout.elf_machine);
	input_damage(take_bytes(&envelope, 3), file.data, file.length);
	while (take_step(&in, &step)) {
		for (size_t wanted = take_u8(&step) % DEPTH_MAX; depth > wanted;)
			state_end_record(&file, begun[--depth]);
		begun[depth++] = state_begin_record(&file, take_u16(&step));
		buf_append(&file, step.data, step.left);
	}
	while (depth)
		state_end_record(&file, begun[--depth]);
	state_file_end(&file);
	input_damage(envelope, file.data, file.length);
	input_to_file(
		(struct input){ file.data, length ? MIN(length - 1, file.length) : file.length },
		"state");
}

void fuzz_one(struct input in)
{
	static struct snapshot_source source = {
		.state_path = "state",
		.memory_path = "memory",
		.huge_pages = HUGE_PAGES_AS_SAVED,
		.net_overrides = { { "eth0", "tap1" } },
		.drive_overrides = { { "root", .top_layer = "layer" } },
	};
	static struct vm_spec spec;
	struct input settings = next_step(&in);
	uint8_t flags = take_u8(&settings);
	struct loop loop;
	struct vm_host host = { .control_loop = &loop, .console_in_fd = -1, .console_out_fd = -1 };

	source.advance_clock = flags & 1;
	source.net_override_count = !!(flags & 2);
	source.drive_override_count = !!(flags & 4);
	text_copy(source.vsock_path, sizeof(source.vsock_path), flags & 8 ? "other.sock" : "");
	calls_until_failure = take_u8(&settings);
	write_memory_and_disk();
	write_state(settings, in);
	assert_ok(loop_init(&loop, &err));
	spec_init(&spec);

	struct vm *vm = snapshot_load(&spec, &host, &source, &err);
	AUTO_BUF struct buf saved = { 0 };

	if (succeeds(vm ? 0 : -1)) {
		succeeds(records_save(vm, &saved, &err));
		machine_abandon(vm);
	}
	spec_destroy(&spec);
	loop_destroy(&loop);
	close_fd(&tap_wire);
}
