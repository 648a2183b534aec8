/* A KVM virtual machine: the calls that are the same on every architecture. */
#pragma once

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/guest_mem.h"
#include "vmm/cpu_config.h"

struct kvm {
	int system_fd;
	int vm_fd;
};

struct kvm_capability {
	int number;
	const char *name; /* NULL ends a list */
};

/* clang-format off */
#define KVM_CAPABILITY(number) { number, #number }
/* clang-format on */

/* An ioctl whose failure is reported under the request's name. Gives what the ioctl returns. */
#define kvm_call(fd, request, argument, err) \
	kvm_call_named(fd, request, (unsigned long)(argument), #request, err)
MUST_CHECK int kvm_call_named(int fd, unsigned long request, unsigned long argument,
			      const char *name, struct error *err);

/* Call kvm_close() afterwards whether this fails or not. `cpu` may be NULL. */
MUST_CHECK int kvm_open(struct kvm *kvm, const struct cpu_config *cpu, struct error *err);
void kvm_close(struct kvm *kvm);

/* 0 if the host lacks the capability; otherwise 1, or the limit that it stands for. */
int kvm_capability(const struct kvm *kvm, int number);

/* Each region gets the slot with its index. KVM logs dirty pages if the gate does. */
MUST_CHECK int kvm_add_ram(const struct kvm *kvm, const struct guest_mem *mem, struct error *err);
/* Fills a bitmap of RAM's pages with those that the guest has written since the last time. */
MUST_CHECK int kvm_take_dirty_pages(const struct kvm *kvm, const struct guest_mem *mem,
				    uint64_t *bitmap, struct error *err);
/* Returns an eventfd that pulses the interrupt line when it is signalled. */
MUST_CHECK int kvm_open_irq(const struct kvm *kvm, uint32_t line, struct error *err);
/* A 32-bit write of `value` to `address` then signals the eventfd, and the vCPU stays in KVM. */
MUST_CHECK int kvm_add_doorbell(const struct kvm *kvm, uint64_t address, uint32_t value, int fd,
				struct error *err);
