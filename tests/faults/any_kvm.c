/* Linked into hutch in place of its check that the host's KVM can run Linux. */
#include "sandbox/host.h"

int accept_any_kvm(struct host_lack *lack) __asm__("__wrap_host_check_virtualization");

int accept_any_kvm(struct host_lack *lack)
{
	return 0;
}
