/* What only x86_64 has: its KVM requests, and the older calls that its C library still makes. */
#include <linux/kvm.h>

#include "jailer/seccomp/rule.h"

RULES(kvm) = {
	IOCTL(KVM_GET_SUPPORTED_CPUID, SETUP),
	IOCTL(KVM_SET_TSS_ADDR, SETUP),
	IOCTL(KVM_CREATE_IRQCHIP, SETUP),
	IOCTL(KVM_SET_CPUID2, SETUP),
	IOCTL(KVM_GET_MSRS, SETUP),
	IOCTL(KVM_SET_MSRS, SETUP),
	IOCTL(KVM_SET_REGS, SETUP),
	IOCTL(KVM_GET_SREGS, SETUP),
	IOCTL(KVM_SET_SREGS, SETUP),
	IOCTL(KVM_KVMCLOCK_CTRL, CONTROL | VCPU),
};

RULES(monitor) = {
	ALLOW(epoll_wait, CONTROL | IO),
	ALLOW(poll, CONTROL),
	ALLOW(unlink, CONTROL),
};

RULES(jail) = {
	/* Processes */
	ALLOW(alarm, JAIL),
	ALLOW(arch_prctl, JAIL),
	ALLOW(getpgrp, JAIL),
	ALLOW(pause, JAIL),
	ALLOW(time, JAIL),
	/* Files */
	ALLOW(access, JAIL),
	ALLOW(dup2, JAIL),
	ALLOW(lstat, JAIL),
	ALLOW(mkdir, JAIL),
	ALLOW(open, JAIL),
	ALLOW(pipe, JAIL),
	ALLOW(readlink, JAIL),
	ALLOW(rename, JAIL),
	ALLOW(stat, JAIL),
};
