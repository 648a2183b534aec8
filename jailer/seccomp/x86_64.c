/* What only x86_64 has: its KVM requests, and the older calls that its C library still makes. */
#include <linux/kvm.h>

#include "jailer/seccomp/rule.h"

RULES(kvm) = {
	IOCTL(KVM_GET_SUPPORTED_CPUID, SETUP),
	IOCTL(KVM_SET_TSS_ADDR, SETUP),
	IOCTL(KVM_SET_IDENTITY_MAP_ADDR, SETUP),
	IOCTL(KVM_CREATE_IRQCHIP, SETUP),
	IOCTL(KVM_CREATE_PIT2, SETUP),
	IOCTL(KVM_SET_CPUID2, SETUP),
	IOCTL(KVM_SET_MSRS, SETUP),
	IOCTL(KVM_SET_REGS, SETUP),
	IOCTL(KVM_GET_SREGS, SETUP),
	IOCTL(KVM_SET_SREGS, SETUP),
	IOCTL(KVM_SET_FPU, SETUP),
	IOCTL(KVM_GET_LAPIC, SETUP),
	IOCTL(KVM_SET_LAPIC, SETUP),
	IOCTL(KVM_GET_TSC_KHZ, SETUP),
	IOCTL(KVM_GET_REGS, VCPU),
	IOCTL(KVM_KVMCLOCK_CTRL, CONTROL | VCPU),
};

RULES(monitor) = {
	ALLOW(epoll_wait, CONTROL | IO),
	ALLOW(poll, MONITOR),
	ALLOW(unlink, CONTROL),
};

RULES(jail) = {
	ALLOW(access, JAIL),  ALLOW(alarm, JAIL), ALLOW(arch_prctl, JAIL), ALLOW(dup2, JAIL),
	ALLOW(getpgrp, JAIL), ALLOW(lstat, JAIL), ALLOW(mkdir, JAIL),	   ALLOW(open, JAIL),
	ALLOW(pause, JAIL),   ALLOW(pipe, JAIL),  ALLOW(readlink, JAIL),   ALLOW(rename, JAIL),
	ALLOW(stat, JAIL),    ALLOW(time, JAIL),
};
