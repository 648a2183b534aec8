#include "tools/lab/lab.h"

/*
 * With a second CPU, QEMU's emulated SVM delivers some interrupts twice and guests hang. With ERMS,
 * the kernel uses string instructions that a counted lab charges by the byte. A fifth level of
 * page tables only makes each miss of the emulated TLB dearer.
 */
static const char *const qemu_args[] = {
	"-machine", "q35,i8042=off,smm=off,sata=off,smbus=off",
	"-cpu",	    "max,-erms,-fsrm,-la57",
	"-smp",	    "1",
	NULL,
};

const struct lab_machine lab_machine = {
	.qemu = "qemu-system-x86_64",
	.qemu_args = qemu_args,
	.kernel_args = "console=ttyS0 no_timer_check noreplace-smp",
};
