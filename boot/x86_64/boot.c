#include "boot/boot.h"

#include "base/log.h"
#include "boot/cmdline.h"
#include "boot/format.h"
#include "boot/initrd.h"
#include "boot/x86_64/firmware.h"
#include "boot/x86_64/handoff.h"
#include "boot/x86_64/layout.h"

static int load_kernel(const struct guest_mem *mem, int fd, struct kernel *kernel,
		       struct error *err)
{
	struct image image;

	if (image_open(&image, fd, err) < 0)
		return -1;

	enum format format = format_of_image(&image);

	if (format == FORMAT_ELF)
		return vmlinux_load(mem, &image, kernel, err);
	if (format == FORMAT_BZIMAGE)
		return bzimage_load(mem, &image, kernel, err);
	return error_set(err, "it is %s, and an x86_64 kernel is an ELF vmlinux or a bzImage",
			 format_describe(format));
}

static int load_initrd(const struct guest_mem *mem, int fd, const struct kernel *kernel,
		       struct guest_region *initrd, struct error *err)
{
	const struct initrd_rules rules = {
		.start = MAX(kernel->end, LAYOUT_FIRMWARE_END),
		.end = MIN(mem->regions[0].size, (uint64_t)kernel->header.initrd_addr_max + 1),
		.for_linux = kernel->is_linux,
	};

	return initrd_load(mem, fd, &rules, initrd, err);
}

/*
 * Clients still pass "noapic" from the days before ACPI. Linux takes a hardware-reduced machine to
 * have no PIC either, so it would be left with no interrupts at all.
 */
static void keep_ioapic(struct cmdline *cmdline)
{
	if (!cmdline_has(cmdline, "noapic") || cmdline_has(cmdline, "acpi=off"))
		return;
	log_warn("boot_args: adding apic, since noapic would leave the guest no interrupts");
	cmdline_add(cmdline, "apic");
}

static int write_cmdline(const struct guest_mem *mem, const struct boot_source *source,
			 const struct boot_platform *platform, const struct kernel *kernel,
			 struct error *err)
{
	struct cmdline cmdline;

	cmdline_start(&cmdline, source);
	keep_ioapic(&cmdline);
	for (unsigned int i = 0; i < platform->virtio_count; i++)
		cmdline_add(&cmdline, "virtio_mmio.device=%uK@%#x:%u", LAYOUT_VIRTIO_SIZE >> 10,
			    LAYOUT_VIRTIO + i * LAYOUT_VIRTIO_SIZE, LAYOUT_VIRTIO_IRQ + i);
	if (cmdline_finish(&cmdline, kernel->header.cmdline_size, err) < 0)
		return -1;
	if (!guest_mem_write(mem, LAYOUT_CMDLINE, cmdline.text, cmdline.length + 1))
		return error_set(err, "the guest has no memory for its command line");
	return 0;
}

/*
 * Linux with EFI support takes a hardware-reduced machine for an EFI one, and passes over the
 * FADT's reset register. When it finds no EFI, it reboots by jumping to the BIOS, where this is
 * waiting.
 */
static const uint8_t reset_code[] = {
	0xb0, LAYOUT_I8042_RESET,	 /* mov $RESET, %al */
	0xe6, LAYOUT_I8042_COMMAND_PORT, /* out %al, $PORT */
	0xeb, 0xfe,			 /* jmp . */
};

static int write_firmware(const struct guest_mem *mem, const struct boot_platform *platform,
			  struct error *err)
{
	AUTO_BUF struct buf acpi = { 0 };
	AUTO_BUF struct buf mp = { 0 };

	acpi_build(&acpi, platform);
	mptable_build(&mp, platform);
	if (acpi.failed || mp.failed)
		return error_set(err, "cannot build the firmware tables: out of memory");
	if (!guest_mem_write(mem, LAYOUT_ACPI, acpi.data, acpi.length) ||
	    !guest_mem_write(mem, LAYOUT_MP_TABLE, mp.data, mp.length) ||
	    !guest_mem_write(mem, LAYOUT_RESET_VECTOR, reset_code, sizeof(reset_code)))
		return error_set(err, "the guest has no memory for its firmware");
	return 0;
}

int boot_load(const struct guest_mem *mem, const struct boot_source *source,
	      const struct boot_platform *platform, struct boot_entry *entry, struct error *err)
{
	struct guest_region initrd = { 0 };
	struct kernel kernel;

	if (write_firmware(mem, platform, err) < 0)
		return -1;
	if (load_kernel(mem, source->kernel.fd, &kernel, err) < 0)
		return error_prefix(err, "cannot load kernel %s", source->kernel.name);
	if (source->initrd.fd >= 0 &&
	    load_initrd(mem, source->initrd.fd, &kernel, &initrd, err) < 0)
		return error_prefix(err, "cannot load initrd %s", source->initrd.name);
	if (write_cmdline(mem, source, platform, &kernel, err) < 0)
		return -1;
	handoff_write(mem, &kernel, &initrd, entry);
	return 0;
}
