/* The machine as the guest sees it. Where Firecracker has an address for a thing, this is it. */
#pragma once

#include "base/compiler.h"

/* The redistributors, one for each vCPU, end where the distributor starts. */
#define LAYOUT_GIC_DISTRIBUTOR 0x3fff0000
#define LAYOUT_GIC_DISTRIBUTOR_SIZE 0x10000
#define LAYOUT_GIC_REDISTRIBUTOR_SIZE 0x20000
#define LAYOUT_GIC_REDISTRIBUTORS(vcpu_count) \
	(LAYOUT_GIC_DISTRIBUTOR - (uint64_t)(vcpu_count)*LAYOUT_GIC_REDISTRIBUTOR_SIZE)

/* Each device has a window of this size. Interrupts are counted from the first shared one. */
#define LAYOUT_WINDOW_SIZE 0x1000
#define LAYOUT_BOOT_TIMER 0x40000000
#define LAYOUT_RTC 0x40001000
#define LAYOUT_SERIAL 0x40002000
#define LAYOUT_SERIAL_IRQ 0
#define LAYOUT_VMGENID_IRQ 1

/* Device N has the Nth window from this address, and the Nth interrupt from this one. */
#define LAYOUT_VIRTIO 0x40003000
#define LAYOUT_VIRTIO_IRQ 2
#define LAYOUT_VIRTIO_MAX 30

/* RAM goes round one hole. The guest is not told of what lies below the kernel. */
#define LAYOUT_RAM (2 * GIB)
#define LAYOUT_STAMPS LAYOUT_RAM /* eight of them, by which a snapshot knows its memory */
#define LAYOUT_STAMP_STRIDE (128 * KIB)
#define LAYOUT_VMGENID (LAYOUT_RAM + 64 * KIB)
#define LAYOUT_KERNEL (LAYOUT_RAM + 2 * MIB)
#define LAYOUT_HOLE_START (256 * GIB)
#define LAYOUT_HOLE_END (512 * GIB)

/* The affinity fields of a vCPU's MPIDR, as KVM assigns them: a cluster has 16. */
static inline uint32_t layout_affinity(unsigned int vcpu)
{
	return vcpu / 16 << 8 | vcpu % 16;
}
