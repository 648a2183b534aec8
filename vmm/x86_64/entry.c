/* Linux's Documentation/arch/x86/boot.rst, and Xen's docs/misc/pvh.pandoc. */
#include "vmm/x86_64/entry.h"

#include <asm/processor-flags.h>

#include "boot/x86_64/layout.h"
#include "vmm/x86_64/msr.h"

#define EFER_LONG_MODE_ENABLE BIT(8)
#define EFER_LONG_MODE_ACTIVE BIT(10)
#define MISC_ENABLE_FAST_STRINGS BIT(0)
#define MTRR_ENABLE BIT(11)
#define MTRR_WRITE_BACK 6

enum segment_type {
	SEGMENT_DATA = 0x3,
	SEGMENT_CODE = 0xb,
	SEGMENT_BUSY_TSS = 0xb,
};

int entry_set_msrs(int vcpu_fd, struct error *err)
{
	/* Only the bit that is named here changes: KVM has its own reasons for the others. */
	uint64_t misc;

	if (msr_get(vcpu_fd, MSR_MISC_ENABLE, &misc, err) < 0 ||
	    msr_set(vcpu_fd, MSR_MISC_ENABLE, misc | MISC_ENABLE_FAST_STRINGS, err) < 0)
		return -1;
	return msr_set(vcpu_fd, MSR_MTRR_DEFAULT_TYPE, MTRR_ENABLE | MTRR_WRITE_BACK, err);
}

static struct kvm_segment flat_segment(uint16_t selector, enum segment_type type)
{
	return (struct kvm_segment){
		.selector = selector,
		.type = type,
		.limit = UINT32_MAX,
		.present = 1,
		.s = 1,
		.db = 1,
		.g = 1,
	};
}

static void enter_protected_mode(struct kvm_sregs *sregs)
{
	sregs->gdt = (struct kvm_dtable){ .base = LAYOUT_GDT, .limit = LAYOUT_GDT_SIZE - 1 };
	sregs->idt = (struct kvm_dtable){ 0 };
	sregs->cs = flat_segment(LAYOUT_SELECTOR_CODE, SEGMENT_CODE);
	sregs->ds = flat_segment(LAYOUT_SELECTOR_DATA, SEGMENT_DATA);
	sregs->es = sregs->fs = sregs->gs = sregs->ss = sregs->ds;
	sregs->tr = (struct kvm_segment){
		.selector = LAYOUT_SELECTOR_TSS,
		.type = SEGMENT_BUSY_TSS,
		.limit = 0x67,
		.present = 1,
	};
	sregs->cr0 = X86_CR0_PE | X86_CR0_ET;
	sregs->cr4 = 0;
}

static void enter_long_mode(struct kvm_sregs *sregs)
{
	sregs->cs.l = 1;
	sregs->cs.db = 0;
	sregs->cr3 = LAYOUT_PAGE_TABLES;
	sregs->cr4 |= X86_CR4_PAE;
	sregs->cr0 |= X86_CR0_PG;
	sregs->efer |= EFER_LONG_MODE_ENABLE | EFER_LONG_MODE_ACTIVE;
}

int entry_set_registers(int vcpu_fd, const struct boot_entry *entry, struct error *err)
{
	struct kvm_regs regs = { .rip = entry->pc, .rflags = X86_EFLAGS_FIXED };
	struct kvm_sregs sregs;

	if (kvm_call(vcpu_fd, KVM_GET_SREGS, &sregs, err) < 0)
		return -1;
	enter_protected_mode(&sregs);
	regs.rsp = LAYOUT_BOOT_STACK;
	if (entry->protocol == BOOT_PVH) {
		regs.rbx = entry->argument;
	} else {
		enter_long_mode(&sregs);
		regs.rsi = entry->argument;
	}
	if (kvm_call(vcpu_fd, KVM_SET_SREGS, &sregs, err) < 0)
		return -1;
	return kvm_call(vcpu_fd, KVM_SET_REGS, &regs, err);
}
