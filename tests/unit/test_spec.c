#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "tests/unit/unit.h"
#include "vmm/spec.h"

static struct vm_spec spec;

static void start(void)
{
	close(open("file", O_WRONLY | O_CREAT, 0600));
	spec_init(&spec);
}

static int put_drive(const char *id, const char *path, bool is_root)
{
	struct device_config config = { .kind = DEVICE_BLK, .blk.is_root = is_root };

	text_copy(config.blk.id, sizeof(config.blk.id), id);
	text_copy(config.blk.path, sizeof(config.blk.path), path);
	return spec_put_device(&spec, &config, &err);
}

static int put_vsock(const char *path)
{
	struct device_config config = { .kind = DEVICE_VSOCK, .vsock.guest_cid = 3 };

	text_copy(config.vsock.uds_path, sizeof(config.vsock.uds_path), path);
	return spec_put_device(&spec, &config, &err);
}

/* Each drive's id, V for vsock and R for entropy. */
static const char *order(void)
{
	static char text[64];

	text[0] = '\0';
	for (unsigned int i = 0; i < spec.device_count; i++) {
		const struct device_config *config = &spec.devices[i]->config;

		text_append(text, sizeof(text), "%s",
			    config->kind == DEVICE_BLK	 ? config->blk.id :
			    config->kind == DEVICE_VSOCK ? "V" :
							   "R");
	}
	return text;
}

TEST(test_spec_orders_devices_by_kind_with_the_root_drive_first)
{
	start();
	assert_ok(spec_put_device(&spec, &(struct device_config){ .kind = DEVICE_RNG }, &err));
	assert_ok(put_drive("a", "file", false));
	assert_ok(put_vsock("v"));
	assert_ok(put_drive("b", "file", false));
	assert_ok(put_drive("r", "file", true));
	ck_assert_str_eq(order(), "rabVR");
	assert_ok(put_drive("a", "file", false));
	assert_ok(put_drive("r", "file", false));
	ck_assert_str_eq(order(), "rabVR");
	ck_assert_ptr_null(spec_root_drive(&spec));
	assert_ok(put_drive("b", "file", true));
	ck_assert_str_eq(order(), "braVR");
	spec_destroy(&spec);
}

TEST(test_spec_keeps_the_old_device_when_its_replacement_is_refused)
{
	start();
	assert_ok(put_drive("r", "file", true));
	assert_ok(put_drive("a", "file", false));
	assert_refused(put_drive("a", "missing", false), "missing");
	assert_refused(put_drive("a", "file", true), "drive r is the root device already");
	ck_assert_str_eq(order(), "ra");
	ck_assert_str_eq(spec.devices[1]->config.blk.path, "file");
	spec_destroy(&spec);
}

TEST(test_spec_refuses_a_partuuid_that_would_add_kernel_arguments)
{
	struct device_config config = { DEVICE_BLK, .blk = { .id = "a", .path = "file" } };

	start();
	text_copy(config.blk.partuuid, sizeof(config.blk.partuuid), "1-01 init=/x");
	assert_refused(spec_put_device(&spec, &config, &err), "partuuid");
	config.blk.partuuid[4] = '\0';
	assert_ok(spec_put_device(&spec, &config, &err));
	spec_destroy(&spec);
}

TEST(test_spec_that_is_full_still_replaces_devices)
{
	start();
	for (int i = 0; i < VM_DEVICES_MAX; i++)
		assert_ok(put_drive((char[]){ (char)('a' + i), '\0' }, "file", false));
	assert_refused(put_vsock("v"), "at most 17 devices");
	ck_assert_int_ne(access("v", F_OK), 0);
	assert_ok(put_drive("a", "file", false));
	spec_destroy(&spec);
}

TEST(test_spec_unlinks_a_vsock_path_only_when_another_takes_its_place)
{
	start();
	assert_ok(put_vsock("first"));
	assert_ok(put_vsock("first"));
	assert_refused(put_vsock("file"), "file");
	ck_assert_int_eq(access("first", F_OK), 0);
	assert_ok(put_vsock("second"));
	ck_assert_int_ne(access("first", F_OK), 0);
	spec_destroy(&spec);
}

TEST(test_spec_keeps_its_kernel_when_a_new_boot_source_is_refused)
{
	static struct boot_config good = { .kernel_path = "file" };
	static struct boot_config bad = { .kernel_path = "./file", .initrd_path = "fifo" };

	start();
	ck_assert_int_eq(mkfifo("fifo", 0600), 0);
	assert_ok(spec_set_boot(&spec, &good, &err));
	assert_refused(spec_set_boot(&spec, &bad, &err), "initrd_path: fifo is not a regular file");
	ck_assert_str_eq(spec.boot.kernel_path, "file");
	ck_assert_int_ge(fcntl(spec.kernel_fd, F_GETFD), 0);
	spec_destroy(&spec);
}

static const struct {
	struct machine_config config;
	const char *cause;
} bad_machines[] = {
	{ { .vcpu_count = 0, .mem_size_mib = 1 }, "vcpu_count" },
	{ { .vcpu_count = 33, .mem_size_mib = 1 }, "vcpu_count" },
	{ { .vcpu_count = 3, .mem_size_mib = 1, .smt = true }, "smt" },
	{ { .vcpu_count = 1, .mem_size_mib = 0 }, "mem_size_mib" },
	{ { .vcpu_count = 1, .mem_size_mib = BIT(44) + 128 }, "mem_size_mib" },
};

TEST_EACH(test_spec_refuses_a_machine_that_cannot_be_built, ARRAY_SIZE(bad_machines))
{
	start();
	assert_refused(spec_set_machine(&spec, &bad_machines[_i].config, &err),
		       bad_machines[_i].cause);
	ck_assert(spec.machine.vcpu_count == 1 && spec.machine.mem_size_mib == 128);
}
