#include "base/text.h"
#include "boot/cmdline.h"
#include "boot/x86_64/layout.h"
#include "tests/unit/boot_rig.h"

static const char *loaded_cmdline(void)
{
	assert_ok(rig_load());
	return rig_at(LAYOUT_CMDLINE, BOOT_CMDLINE_SIZE);
}

static const struct {
	const char *args, *cmdline;
} cases[] = {
	{ NULL, "reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd "
		"swiotlb=noforce pci=off" },
	{ "", "pci=off" },
	{ "a  b", "a  b pci=off" },
	{ "a -- b  c -- d ", "a pci=off -- b  c -- d " },
	{ "-- b", "pci=off -- b" },
	{ "a --", "a pci=off --" },
	{ "a\t--\tb", "a\tpci=off --\tb" },
	{ "a=\"b -- c\" -- d", "a=\"b -- c\" pci=off -- d" },
	{ "a --b c-- ---", "a --b c-- --- pci=off" },
	{ "a -- \"b", "a pci=off -- \"b" },
	{ "a=%s%n", "a=%s%n pci=off" },
	{ "a noapic -- b", "a noapic pci=off apic -- b" },
	{ "noapic acpi=off", "noapic acpi=off pci=off" },
	{ "noapictimer a=\"b noapic c\" -- noapic",
	  "noapictimer a=\"b noapic c\" pci=off -- noapic" },
};

TEST_EACH(test_monitors_arguments_go_before_inits_which_stay_as_typed, ARRAY_SIZE(cases))
{
	rig.source.args = cases[_i].args;
	ck_assert_str_eq(loaded_cmdline(), cases[_i].cmdline);
}

TEST(test_root_drive_and_each_device_are_named)
{
	rig.source.args = "-- init";
	rig.source.root = (struct boot_root){ .exists = true, .partuuid = "" };
	rig.platform.virtio_count = 2;
	ck_assert_str_eq(loaded_cmdline(), "pci=off root=/dev/vda rw "
					   "virtio_mmio.device=4K@0xc0001000:5 "
					   "virtio_mmio.device=4K@0xc0002000:6 -- init");

	rig.source.root = (struct boot_root){ true, .read_only = true, .partuuid = "0eaa91a0-01" };
	rig.platform.virtio_count = 0;
	ck_assert_str_eq(loaded_cmdline(), "pci=off root=PARTUUID=0eaa91a0-01 ro -- init");
}

TEST(test_open_quote_is_refused)
{
	rig.source.args = "a=\"b -- c";
	assert_refused(rig_load(), "quote is not closed");
}

TEST_EACH(test_command_line_is_never_cut_short, 2)
{
	const size_t added = strlen(" pci=off");
	char args[2 * BOOT_CMDLINE_SIZE] = "";

	text_copy(args, sizeof(args), _i ? "a -- " : "");
	rig.source.args = args;
	while (strlen(args) + added < BOOT_CMDLINE_SIZE - 1)
		text_append(args, sizeof(args), "x");
	ck_assert_uint_eq(strlen(loaded_cmdline()), BOOT_CMDLINE_SIZE - 1);

	text_append(args, sizeof(args), "x");
	assert_refused(rig_load(), "too long: 2048 bytes");
	while (text_append(args, sizeof(args), "x"))
		assert_refused(rig_load(), "too long");
}

TEST(test_full_command_line_keeps_its_terminator)
{
	char args[BOOT_CMDLINE_SIZE] = "";
	struct cmdline cmdline;

	memset(args, 'x', sizeof(args) - 1);
	cmdline_start(&cmdline, &(struct boot_source){ .args = args });
	ck_assert(memchr(cmdline.text, '\0', sizeof(cmdline.text)));
	assert_refused(cmdline_finish(&cmdline, SIZE_MAX, &err), "too long: 2055 bytes");
}

TEST(test_bzimage_may_set_a_lower_limit)
{
	rig_set_kernel(&rig.bzimage, sizeof(rig.bzimage));
	rig.bzimage.header.cmdline_size = 63;
	assert_refused(rig_load(), "the kernel takes 63");
}
