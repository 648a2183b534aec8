/* The machine as the guest sees it. Where Firecracker has an address for a thing, this is it. */
#pragma once

#include "base/compiler.h"

/* What the loader leaves in low memory for the first vCPU. */
#define LAYOUT_GDT 0x500
#define LAYOUT_START_INFO 0x6000 /* for PVH */
#define LAYOUT_ZERO_PAGE 0x7000	 /* for the 64-bit entry */
#define LAYOUT_BOOT_STACK 0x8ff0
#define LAYOUT_PAGE_TABLES 0x9000 /* for the 64-bit entry */
#define LAYOUT_CMDLINE 0x20000

/* A PC's firmware area, which the memory map reserves. Kernels know where to look in it. */
#define LAYOUT_FIRMWARE_START 0x9fc00
#define LAYOUT_MP_TABLE 0x9fc00
#define LAYOUT_STAMPS 0xd0000 /* eight pages, by which a snapshot knows its memory */
#define LAYOUT_VMGENID 0xdf000
#define LAYOUT_ACPI 0xe0000
#define LAYOUT_RESET_VECTOR 0xffff0
#define LAYOUT_FIRMWARE_END MIB

/* Not 1 MiB, as linkers put the ELF headers of a kernel that starts there in the page below. */
#define LAYOUT_KERNEL_MIN 0xf0000

/* The flat segments in that GDT. The first two selectors are the ones that Linux asks for. */
#define LAYOUT_SELECTOR_CODE 0x10 /* 32-bit for PVH, otherwise 64-bit */
#define LAYOUT_SELECTOR_DATA 0x18
#define LAYOUT_SELECTOR_TSS 0x20
#define LAYOUT_GDT_SIZE 0x30

/* RAM starts at 0 and goes round two holes. */
#define LAYOUT_LOW_HOLE_START (3 * GIB)
#define LAYOUT_LOW_HOLE_END (4 * GIB)
#define LAYOUT_HIGH_HOLE_START (256 * GIB)
#define LAYOUT_HIGH_HOLE_END (512 * GIB)

#define LAYOUT_BOOT_TIMER 0xc0000000
#define LAYOUT_IOAPIC 0xfec00000
#define LAYOUT_IOAPIC_PINS 24
#define LAYOUT_LAPIC 0xfee00000
#define LAYOUT_KVM_TSS 0xfffbd000 /* three pages that KVM needs on Intel */

/* Device N has the Nth window from this address, and the Nth interrupt from this one. */
#define LAYOUT_VIRTIO 0xc0001000
#define LAYOUT_VIRTIO_SIZE 0x1000
#define LAYOUT_VIRTIO_IRQ 5
#define LAYOUT_VIRTIO_MAX 17

/* ACPI's generic event device raises this when the generation id has changed. */
#define LAYOUT_VMGENID_IRQ 22

#define LAYOUT_I8042_PORT 0x60
#define LAYOUT_I8042_COMMAND_PORT 0x64
#define LAYOUT_I8042_RESET 0xfe /* the command that resets the machine */
#define LAYOUT_I8042_IRQ 1
#define LAYOUT_SERIAL_PORT 0x3f8
#define LAYOUT_SERIAL_IRQ 4

/* ACPI's sleep control and status register, and the sleep type that means "off". */
#define LAYOUT_SLEEP_PORT 0x600
#define LAYOUT_SLEEP_TYPE_OFF 5
