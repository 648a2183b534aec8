#include "sandbox/host.h"

#include <cpuid.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CPUID_FEATURES 1
#define CPUID_FEATURES_ECX_VMX BIT(5)
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_EXTENDED_FEATURES_ECX_SVM BIT(2)

const char host_guest_arguments[] = "console=ttyS0 reboot=k i8042.nokbd i8042.noaux";

static bool cpu_has(unsigned int leaf, uint64_t ecx_bit)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) && (ecx & ecx_bit);
}

int host_check_virtualization(struct host_lack *lack)
{
	lack->remedy = "Turn on VT-x or AMD-V in the firmware, or nested virtualization if this is "
		       "a virtual machine. Or " HOST_USE_THE_LAB;
	if (access("/sys/module/kvm_pvm", F_OK) == 0)
		return error_set(
			&lack->cause,
			"this host's KVM is PVM, which cannot run an ordinary Linux guest");
	if (!cpu_has(CPUID_FEATURES, CPUID_FEATURES_ECX_VMX) &&
	    !cpu_has(CPUID_EXTENDED_FEATURES, CPUID_EXTENDED_FEATURES_ECX_SVM))
		return error_set(&lack->cause, "the processor offers neither VT-x nor AMD-V");
	return 0;
}

int host_check_interrupts(int vm_fd, struct error *err)
{
	if (ioctl(vm_fd, KVM_CHECK_EXTENSION, KVM_CAP_IRQCHIP) <= 0)
		return error_set(err, "this host's KVM has no APIC of its own, which hutch needs");
	return 0;
}
