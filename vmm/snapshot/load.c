#include <linux/if_ether.h>

#include "base/formats/state_file.h"
#include "base/text.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/snapshot/drives.h"
#include "vmm/snapshot/page_server.h"
#include "vmm/snapshot/records.h"

static void apply_overrides(struct device_config *config, const struct snapshot_source *source)
{
	if (config->kind == DEVICE_VSOCK && source->vsock_path[0])
		text_copy(config->vsock.uds_path, sizeof(config->vsock.uds_path),
			  source->vsock_path);
	for (uint32_t i = 0; config->kind == DEVICE_NET && i < source->net_override_count; i++)
		if (text_equal(source->net_overrides[i].id, config->net.id))
			text_copy(config->net.tap_name, sizeof(config->net.tap_name),
				  source->net_overrides[i].tap_name);
}

static int check_overrides_were_used(const struct vm_spec *spec,
				     const struct snapshot_source *source, struct error *err)
{
	if (source->vsock_path[0] && !spec_find_device(spec, DEVICE_VSOCK, ""))
		return error_set(err, "vsock_override: the snapshot has no vsock device");
	for (uint32_t i = 0; i < source->net_override_count; i++)
		if (!spec_find_device(spec, DEVICE_NET, source->net_overrides[i].id))
			return error_set(err, "network_overrides: the snapshot has no interface %s",
					 source->net_overrides[i].id);
	for (unsigned int i = 0; i < source->drive_override_count; i++)
		if (!spec_find_device(spec, DEVICE_BLK, source->drive_overrides[i].id))
			return error_set(err, "drive_overrides: the snapshot has no drive %s",
					 source->drive_overrides[i].id);
	return 0;
}

/* What the API's schema rules out, and a second record, which would replace the first. */
static int check_device(const struct vm_spec *spec, const struct device_config *config,
			struct error *err)
{
	const char *id = spec_device_id(config);

	if (!*id && (config->kind == DEVICE_BLK || config->kind == DEVICE_NET))
		return error_set(err, "a drive or an interface has no id");
	if (config->kind == DEVICE_NET && config->net.mtu && config->net.mtu < ETH_MIN_MTU)
		return error_set(err, "interface %s: its mtu is below %d", id, ETH_MIN_MTU);
	if (spec_find_device(spec, config->kind, id))
		return error_set(err, "a device is saved twice");
	return 0;
}

/* Returns 0 when there is no further device. */
static int add_device(struct vm_spec *spec, struct state_reader *in,
		      const struct snapshot_source *source, struct error *err)
{
	struct device_config device = { 0 };
	int found = records_load_device(in, &device, err);
	bool is_drive = device.kind == DEVICE_BLK;

	apply_overrides(&device, source);
	if (found > 0 && (check_device(spec, &device, err) < 0 ||
			  (is_drive && drives_override(&device.blk, source, err) < 0) ||
			  spec_put_device(spec, &device, err) < 0))
		found = -1;
	if (is_drive)
		buf_free(&device.blk.layers);
	return found;
}

static int choose_huge_pages(struct machine_config *machine, const struct snapshot_source *source,
			     struct error *err)
{
	if (source->huge_pages != HUGE_PAGES_AS_SAVED)
		machine->huge_pages = source->huge_pages;
	if (machine->huge_pages == HUGE_PAGES_2M && source->backend != MEMORY_BACKEND_UFFD)
		return error_set(err, "huge_pages: 2M pages cannot be mapped from a File; "
				      "use Uffd, or load with \"huge_pages\": \"None\"");
	return 0;
}

/* By the same steps as the API's requests, and so with the same checks. */
static int configure(struct vm_spec *spec, struct state_reader *in,
		     const struct snapshot_source *source, struct error *err)
{
	struct machine_config machine = { .track_dirty_pages = source->track_dirty_pages };
	int found;

	if (records_load_machine(in, &machine, &spec->boot, err) < 0 ||
	    choose_huge_pages(&machine, source, err) < 0 ||
	    spec_set_machine(spec, &machine, err) < 0)
		return -1;
	do
		found = add_device(spec, in, source, err);
	while (found > 0);
	if (found < 0 || records_load_mmds(in, spec, err) < 0 ||
	    records_load_cpu(in, spec, err) < 0)
		return -1;
	return check_overrides_were_used(spec, source, err);
}

static int attach_memory(struct vm *vm, const struct snapshot_source *source, struct error *err)
{
	bool is_served = source->backend == MEMORY_BACKEND_UFFD;
	const char *path = source->memory_path;

	if (is_served ? page_server_attach(vm, path, err) : ram_map_file(&vm->ram, path, err))
		return -1;
	if (stamps_check(&vm->stamps, &vm->ram.mem, err) < 0)
		return error_prefix(err, "memory %s %s", is_served ? "served at" : "file", path);
	return 0;
}

static int assemble(struct vm *vm, struct state_reader in, const struct snapshot_source *source,
		    struct error *err)
{
	if (records_load_stamps(&in, &vm->stamps, err) < 0 || attach_memory(vm, source, err) < 0 ||
	    machine_build(vm, err) < 0 ||
	    records_load_parts(&in, vm, source->advance_clock, err) < 0)
		return -1;
	machine_renew_identity(vm);
	return machine_announce_identity(vm, err) < 0 ? -1 : machine_start(vm, err);
}

static struct vm *restore(struct vm_spec *spec, struct vm_host *host, struct state_reader in,
			  const struct snapshot_source *source, struct error *err)
{
	if (configure(spec, &in, source, err) < 0)
		return NULL;

	struct vm *vm = machine_create(spec, host, err);

	if (!vm || assemble(vm, in, source, err) == 0)
		return vm;
	machine_abandon(vm);
	return NULL;
}

/* So that another process can try again with the same path. */
static void remove_vsock_socket(const struct vm_spec *spec)
{
	const struct spec_device *vsock = spec_find_device(spec, DEVICE_VSOCK, "");

	if (vsock)
		unlink(vsock->config.vsock.uds_path);
}

int snapshot_check_source(const struct snapshot_source *source, struct error *err)
{
	return arch_check_restore(source, err);
}

struct vm *snapshot_load(struct vm_spec *spec, struct vm_host *host,
			 const struct snapshot_source *source, struct error *err)
{
	struct state_file file = { 0 };
	struct vm *vm = NULL;

	if (state_file_read(&file, source->state_path, err) == 0) {
		if (state_file_check_usable(&file, arch_layout.elf_machine, err) == 0)
			vm = restore(spec, host, file.records, source, err);
		if (!vm)
			error_prefix(err, "cannot load %s", source->state_path);
	}
	if (!vm)
		remove_vsock_socket(spec);
	buf_free(&file.bytes);
	return vm;
}
