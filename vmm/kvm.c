#include "vmm/kvm.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "vmm/arch.h"

static const struct kvm_capability required[] = {
	KVM_CAPABILITY(KVM_CAP_USER_MEMORY),
	KVM_CAPABILITY(KVM_CAP_IRQFD),
	KVM_CAPABILITY(KVM_CAP_IOEVENTFD),
	KVM_CAPABILITY(KVM_CAP_IMMEDIATE_EXIT),
	{ 0 },
};

int kvm_call_named(int fd, unsigned long request, unsigned long argument, const char *name,
		   struct error *err)
{
	/* Under load KVM_CREATE_VM gives EINTR even with no signal. */
	int result = (int)TEMP_FAILURE_RETRY(ioctl(fd, request, argument));

	return result < 0 ? error_errno(err, "%s failed", name) : result;
}

int kvm_capability(const struct kvm *kvm, int number)
{
	int answer = ioctl(kvm->system_fd, KVM_CHECK_EXTENSION, number);

	return MAX(answer, 0);
}

static int require(const struct kvm *kvm, const struct kvm_capability *list,
		   const struct cpu_config *cpu, struct error *err)
{
	for (; list->name; list++)
		if (!kvm_capability(kvm, list->number) &&
		    !cpu_config_waives(cpu, (uint32_t)list->number))
			return error_set(err, "this host's KVM lacks %s", list->name);
	return 0;
}

static int require_configured(const struct kvm *kvm, const struct cpu_config *cpu,
			      struct error *err)
{
	for (unsigned int i = 0; cpu && i < cpu->capability_count; i++) {
		uint32_t number = cpu->capabilities[i].number;

		if (!kvm_capability(kvm, (int)number) && !cpu_config_waives(cpu, number))
			return error_set(err, "kvm_capabilities: this host's KVM lacks %u", number);
	}
	return 0;
}

int kvm_open(struct kvm *kvm, const struct cpu_config *cpu, struct error *err)
{
	*kvm = (struct kvm){ .system_fd = open("/dev/kvm", O_RDWR | O_CLOEXEC), .vm_fd = -1 };
	if (kvm->system_fd < 0)
		return error_errno(err, "cannot open /dev/kvm");
	if (ioctl(kvm->system_fd, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
		return error_set(err, "/dev/kvm does not speak version %d of KVM's interface",
				 KVM_API_VERSION);
	if (require(kvm, required, cpu, err) < 0 || require(kvm, arch_capabilities, cpu, err) < 0 ||
	    require_configured(kvm, cpu, err) < 0)
		return -1;
	kvm->vm_fd = kvm_call(kvm->system_fd, KVM_CREATE_VM, arch_vm_type(kvm), err);
	return kvm->vm_fd < 0 ? -1 : 0;
}

void kvm_close(struct kvm *kvm)
{
	close_fd(&kvm->vm_fd);
	close_fd(&kvm->system_fd);
}

int kvm_add_ram(const struct kvm *kvm, const struct guest_mem *mem, struct error *err)
{
	const uint8_t *host = mem->host;

	for (unsigned int i = 0; i < mem->region_count; i++) {
		struct kvm_userspace_memory_region slot = {
			.slot = i,
			.flags = mem->dirty ? KVM_MEM_LOG_DIRTY_PAGES : 0,
			.guest_phys_addr = mem->regions[i].address,
			.memory_size = mem->regions[i].size,
			.userspace_addr = (uintptr_t)host,
		};

		if (kvm_call(kvm->vm_fd, KVM_SET_USER_MEMORY_REGION, &slot, err) < 0)
			return error_prefix(err, "cannot give the guest %ju MiB of memory",
					    (uintmax_t)(mem->size / MIB));
		host += slot.memory_size;
	}
	return 0;
}

/* KVM has a bit for each of the host's pages, which may be larger than ours. */
static void spread_bits(uint64_t *bitmap, uint64_t pages)
{
	uint64_t per_host_page = (uint64_t)getpagesize() / GUEST_PAGE_SIZE;

	for (uint64_t page = pages; per_host_page > 1 && page--;) {
		uint64_t source = page / per_host_page;
		uint64_t bit = bitmap[source / 64] >> source % 64 & 1;

		bitmap[page / 64] = (bitmap[page / 64] & ~BIT(page % 64)) | bit << page % 64;
	}
}

/* Regions are whole mebibytes, so each starts at a word of the bitmap. */
int kvm_take_dirty_pages(const struct kvm *kvm, const struct guest_mem *mem, uint64_t *bitmap,
			 struct error *err)
{
	for (unsigned int i = 0; i < mem->region_count; i++) {
		struct kvm_dirty_log log = { .slot = i, .dirty_bitmap = bitmap };

		if (kvm_call(kvm->vm_fd, KVM_GET_DIRTY_LOG, &log, err) < 0)
			return -1;
		spread_bits(bitmap, mem->regions[i].size / GUEST_PAGE_SIZE);
		bitmap += mem->regions[i].size / GUEST_PAGE_SIZE / 64;
	}
	return 0;
}

int kvm_open_irq(const struct kvm *kvm, uint32_t line, struct error *err)
{
	AUTO_CLOSE int fd = event_open();
	struct kvm_irqfd irqfd = { .fd = (uint32_t)fd, .gsi = line };

	if (fd < 0)
		return error_errno(err, "cannot create an event for interrupt %u", line);
	return kvm_call(kvm->vm_fd, KVM_IRQFD, &irqfd, err) < 0 ? -1 : take_fd(&fd);
}

int kvm_add_doorbell(const struct kvm *kvm, uint64_t address, uint32_t value, int fd,
		     struct error *err)
{
	struct kvm_ioeventfd doorbell = {
		.addr = address,
		.len = sizeof(value),
		.datamatch = value,
		.flags = KVM_IOEVENTFD_FLAG_DATAMATCH,
		.fd = fd,
	};

	return kvm_call(kvm->vm_fd, KVM_IOEVENTFD, &doorbell, err);
}
