#include "sandbox/host.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

const char host_guest_arguments[] = "console=ttyS0";

/* Only KVM can tell what the processor has at EL2, and it has no device if it has no EL2. */
int host_check_virtualization(struct host_lack *lack)
{
	lack->remedy = "Use a host whose kernel starts at EL2, such as a bare-metal server. "
		       "Or " HOST_USE_THE_LAB;
	if (access("/sys/class/misc/kvm", F_OK) < 0 && access("/dev/kvm", F_OK) < 0)
		return error_set(&lack->cause, "this host's kernel offers no KVM");
	return 0;
}

int host_check_interrupts(int vm_fd, struct error *err)
{
	struct kvm_create_device gic = { KVM_DEV_TYPE_ARM_VGIC_V3,
					 .flags = KVM_CREATE_DEVICE_TEST };

	if (ioctl(vm_fd, KVM_CREATE_DEVICE, &gic) < 0)
		return error_set(err, "this host has no GICv3, which hutch needs");
	return 0;
}
