#include "tools/lab/lab.h"

/*
 * With a second CPU, QEMU's emulated SVM delivers some interrupts twice and guests hang. With ERMS,
 * the kernel uses string instructions that a counted lab charges by the byte.
 */
static const char *const qemu_args[] = {
	"-machine", "pc,i8042=off,smm=off", "-cpu", "max,-erms", "-smp", "1", NULL,
};

const struct lab_machine lab_machine = {
	.qemu = "qemu-system-x86_64",
	.qemu_args = qemu_args,
	.kernel_args = "console=ttyS0 no_timer_check",
};
