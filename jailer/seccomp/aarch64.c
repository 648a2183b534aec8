/* What only aarch64 has: its KVM requests, and the calls that stand for x86_64's older ones. */
#include <linux/kvm.h>

#include "jailer/seccomp/rule.h"

RULES(kvm) = {
	IOCTL(KVM_ARM_PREFERRED_TARGET, SETUP),
	IOCTL(KVM_ARM_VCPU_INIT, SETUP),
	IOCTL(KVM_CREATE_DEVICE, SETUP),
	IOCTL(KVM_ENABLE_CAP, SETUP),
};

/* The control thread sets a machine's state up once, and may read it for each snapshot. */
RULES(kvm_state) = {
	IOCTL(KVM_GET_REG_LIST, CONTROL),  IOCTL(KVM_GET_ONE_REG, CONTROL),
	IOCTL(KVM_SET_ONE_REG, SETUP),	   IOCTL(KVM_GET_VCPU_EVENTS, CONTROL),
	IOCTL(KVM_SET_VCPU_EVENTS, SETUP), IOCTL(KVM_GET_DEVICE_ATTR, CONTROL),
	IOCTL(KVM_SET_DEVICE_ATTR, SETUP),
};

RULES(calls) = {
	ALLOW(epoll_pwait, LOOPS | GATEWAY | KEEPER),
	ALLOW(unlinkat, CONTROL),
	ALLOW(faccessat, KEEPER),
	ALLOW(mkdirat, KEEPER),
};
