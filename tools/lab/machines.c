/* The hosts that a lab can be, whatever it runs on. */
#include <sys/utsname.h>

#include "base/text.h"
#include "tools/lab/lab.h"

/* The processor of Graviton2 and Ampere Altra, started at EL2. */
static const char *const aarch64_args[] = {
	"-machine", "virt,virtualization=on,gic-version=3", "-cpu", "neoverse-n1", "-smp", "1",
	NULL,
};

/*
 * With a second CPU, QEMU's emulated SVM delivers some interrupts twice and guests hang. With ERMS,
 * the kernel uses string instructions that a counted lab charges by the byte. A fifth level of
 * page tables only makes each miss of the emulated TLB dearer.
 */
static const char *const x86_64_args[] = {
	"-machine", "q35,i8042=off,smm=off,sata=off,smbus=off",
	"-cpu",	    "max,-erms,-fsrm,-la57",
	"-smp",	    "1",
	NULL,
};

static const struct lab_machine machines[] = {
	{ "aarch64", "qemu-system-aarch64", aarch64_args, "console=ttyAMA0 nokaslr" },
	{ "x86_64", "qemu-system-x86_64", x86_64_args,
	  "console=ttyS0 no_timer_check noreplace-smp" },
};

const struct lab_machine *machine_find(const char *arch, struct error *err)
{
	struct utsname host = {};

	uname(&host);
	ARRAY_FOR_EACH(machine, machines)
		if (text_equal(machine->arch, arch ?: host.machine))
			return machine;
	error_set(err, "a lab is aarch64 or x86_64, not %s", arch ?: host.machine);
	return NULL;
}
