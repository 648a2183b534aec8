#include "vmm/snapshot/records.h"

#include "base/formats/state_file.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/spec_mmds.h"

/* In the order of the file. */
enum record {
	RECORD_MACHINE = 1,
	RECORD_BOOT,
	RECORD_STAMPS,
	RECORD_ARCH,
	RECORD_SERIAL,
	RECORD_VIRTIO, /* one for each device */
	/* After RECORD_BOOT, one of these for each device. */
	RECORD_DRIVE = 0x100,
	RECORD_INTERFACE,
	RECORD_VSOCK,
	RECORD_ENTROPY,
	RECORD_BALLOON,
	/* After those, if an interface has the metadata service. */
	RECORD_MMDS = 0x200,
	RECORD_CPU, /* if the machine has a CPU configuration */
};

static const struct state_field machine_fields[] = {
	STATE_UINT(1, struct machine_config, vcpu_count),
	STATE_UINT(2, struct machine_config, mem_size_mib),
	STATE_BOOL(3, struct machine_config, smt),
	STATE_ENUM(4, struct machine_config, huge_pages, HUGE_PAGES_TRANSPARENT),
	STATE_END,
};

static const struct state_field boot_fields[] = {
	STATE_STRING(1, struct boot_config, kernel_path),
	STATE_STRING(2, struct boot_config, initrd_path),
	STATE_BOOL(3, struct boot_config, has_args),
	STATE_STRING(4, struct boot_config, args),
	STATE_END,
};

static const struct state_field drive_fields[] = {
	STATE_STRING(1, struct device_config, blk.id),
	STATE_STRING(2, struct device_config, blk.path),
	STATE_BOOL(3, struct device_config, blk.is_root),
	STATE_BOOL(4, struct device_config, blk.read_only),
	STATE_STRING(5, struct device_config, blk.partuuid),
	STATE_ENUM(6, struct device_config, blk.cache, BLK_CACHE_WRITEBACK),
	STATE_ENUM(7, struct device_config, blk.engine, BLK_ENGINE_ASYNC),
	STATE_TEXT_LIST(8, struct device_config, blk.layers),
	STATE_UINT(9, struct device_config, blk.pin.id.file),
	STATE_UINT(10, struct device_config, blk.pin.id.revision),
	STATE_BOOL(11, struct device_config, blk.pin.is_frozen),
	STATE_STRUCT(12, struct device_config, blk.limits, limiter_config_state),
	STATE_END,
};

static const struct state_field interface_fields[] = {
	STATE_STRING(1, struct device_config, net.id),
	STATE_STRING(2, struct device_config, net.tap_name),
	STATE_BOOL(3, struct device_config, net.mac.is_set),
	STATE_BLOB(4, struct device_config, net.mac.bytes),
	STATE_UINT(5, struct device_config, net.mtu),
	STATE_STRUCT(6, struct device_config, net.rx_limits, limiter_config_state),
	STATE_STRUCT(7, struct device_config, net.tx_limits, limiter_config_state),
	STATE_END,
};

static const struct state_field vsock_fields[] = {
	STATE_UINT(1, struct device_config, vsock.guest_cid),
	STATE_STRING(2, struct device_config, vsock.uds_path),
	STATE_END,
};

static const struct state_field entropy_fields[] = {
	STATE_STRUCT(1, struct device_config, rng.limits, limiter_config_state),
	STATE_END,
};

static const struct state_field mmds_interface_fields[] = {
	STATE_STRING(1, struct spec_mmds_interface, id),
	STATE_END,
};

static const struct state_field mmds_fields[] = {
	STATE_ENUM(1, struct spec_mmds, service.version, MMDS_V2),
	STATE_UINT(2, struct spec_mmds, service.address),
	STATE_BOOL(3, struct spec_mmds, service.imds_compat),
	STATE_ARRAY(4, struct spec_mmds, interfaces, interface_count, mmds_interface_fields),
	STATE_END,
};

static const struct state_field balloon_fields[] = {
	STATE_UINT(1, struct device_config, balloon.amount_mib),
	STATE_BOOL(2, struct device_config, balloon.deflate_on_oom),
	STATE_UINT(3, struct device_config, balloon.stats_interval_s),
	STATE_BOOL(4, struct device_config, balloon.hinting),
	STATE_BOOL(5, struct device_config, balloon.reporting),
	STATE_END,
};

static const struct device_record {
	enum record tag;
	const struct state_field *fields;
} device_records[] = {
	[DEVICE_BALLOON] = { RECORD_BALLOON, balloon_fields },
	[DEVICE_BLK] = { RECORD_DRIVE, drive_fields },
	[DEVICE_NET] = { RECORD_INTERFACE, interface_fields },
	[DEVICE_VSOCK] = { RECORD_VSOCK, vsock_fields },
	[DEVICE_RNG] = { RECORD_ENTROPY, entropy_fields },
};

static void save_configuration(const struct vm_spec *spec, struct buf *out)
{
	struct spec_mmds mmds;

	state_save_record(out, RECORD_MACHINE, machine_fields, &spec->machine);
	state_save_record(out, RECORD_BOOT, boot_fields, &spec->boot);
	for (unsigned int i = 0; i < spec->device_count; i++) {
		const struct device_config *config = &spec->devices[i]->config;
		const struct device_record *record = &device_records[config->kind];

		state_save_record(out, record->tag, record->fields, config);
	}
	if (spec_get_mmds(spec, &mmds))
		state_save_record(out, RECORD_MMDS, mmds_fields, &mmds);
	if (spec->cpu)
		state_save_record(out, RECORD_CPU, cpu_config_state, spec->cpu);
}

static void save_devices(struct vm *vm, struct buf *out)
{
	state_save_record(out, RECORD_SERIAL, serial_state, &vm->serial);
	for (unsigned int i = 0; i < vm->slots.count; i++) {
		size_t begun = state_begin_record(out, RECORD_VIRTIO);

		virtio_mmio_save(&vm->slots.all[i].mmio, out);
		state_end_record(out, begun);
	}
}

/* A notification in an eventfd is not saved, nor is an interrupt that is on its way through one. */
static void wake_devices(struct vm *vm)
{
	serial_resume(&vm->serial);
	for (unsigned int i = 0; i < vm->slots.count; i++)
		virtio_mmio_resume(&vm->slots.all[i].mmio);
}

/* Devices are saved first, as draining them raises interrupts; and loaded last, for the same. */
int records_save(struct vm *vm, struct buf *out, struct error *err)
{
	AUTO_BUF struct buf devices = { 0 };

	save_devices(vm, &devices);
	stamps_collect(&vm->stamps, &vm->ram.mem);

	state_file_begin(out, arch_layout.elf_machine);
	save_configuration(vm->spec, out);
	state_save_record(out, RECORD_STAMPS, stamps_state, &vm->stamps);

	size_t begun = state_begin_record(out, RECORD_ARCH);
	int result = arch_save(vm, out, err);

	state_end_record(out, begun);
	buf_append(out, devices.data, devices.length);
	state_file_end(out);
	wake_devices(vm);
	if (result == 0 && (out->failed || devices.failed))
		return error_set(err, "cannot save the machine's state: out of memory");
	return result;
}

int records_load_machine(struct state_reader *in, struct machine_config *machine,
			 struct boot_config *boot, struct error *err)
{
	if (state_load_record(in, RECORD_MACHINE, machine_fields, machine, err) < 0)
		return -1;
	return state_load_record(in, RECORD_BOOT, boot_fields, boot, err);
}

int records_load_device(struct state_reader *in, struct device_config *config, struct error *err)
{
	struct state_reader rest = *in, body;
	int tag = state_next_record(&rest, &body, err);

	if (tag < 0)
		return -1;
	ARRAY_FOR_EACH(record, device_records) {
		if ((int)record->tag != tag)
			continue;
		*in = rest;
		*config = (struct device_config){ .kind = record - device_records };
		return state_load(body, record->fields, config, err) < 0 ? -1 : 1;
	}
	return 0;
}

int records_load_mmds(struct state_reader *in, struct vm_spec *spec, struct error *err)
{
	struct state_reader rest = *in, body;
	struct spec_mmds mmds = { 0 };
	int tag = state_next_record(&rest, &body, err);

	if (tag != RECORD_MMDS)
		return tag < 0 ? -1 : 0;
	*in = rest;
	if (state_load(body, mmds_fields, &mmds, err) < 0 || spec_set_mmds(spec, &mmds, err) < 0)
		return error_prefix(err, "metadata service");
	return 0;
}

int records_load_cpu(struct state_reader *in, struct vm_spec *spec, struct error *err)
{
	struct state_reader rest = *in, body;
	int tag = state_next_record(&rest, &body, err);

	if (spec->cpu)
		log_warn("cpu-config has no effect: a restored guest keeps the CPU that it had");
	free(take_pointer(&spec->cpu));
	if (tag != RECORD_CPU)
		return tag < 0 ? -1 : 0;
	*in = rest;

	struct cpu_config cpu = { 0 };

	if (state_load(body, cpu_config_state, &cpu, err) < 0 || spec_set_cpu(spec, &cpu, err) < 0)
		return error_prefix(err, "cpu-config");
	return 0;
}

int records_load_stamps(struct state_reader *in, struct stamps *stamps, struct error *err)
{
	return state_load_record(in, RECORD_STAMPS, stamps_state, stamps, err);
}

static int load_devices(struct state_reader *in, struct vm *vm, struct error *err)
{
	struct state_reader body;

	if (state_load_record(in, RECORD_SERIAL, serial_state, &vm->serial, err) < 0)
		return error_prefix(err, "serial port");
	if (serial_check_loaded(&vm->serial, err) < 0)
		return -1;
	for (unsigned int i = 0; i < vm->slots.count; i++)
		if (state_take_record(in, RECORD_VIRTIO, &body, err) < 0 ||
		    virtio_mmio_load(&vm->slots.all[i].mmio, body, err) < 0)
			return -1;
	return 0;
}

int records_load_parts(struct state_reader *in, struct vm *vm, bool advance_clock,
		       struct error *err)
{
	struct state_reader body;

	if (state_take_record(in, RECORD_ARCH, &body, err) < 0 ||
	    arch_load(vm, body, advance_clock, err) < 0 || load_devices(in, vm, err) < 0)
		return -1;
	if (in->left)
		return error_set(err, "unknown records follow the last device");
	wake_devices(vm);
	return 0;
}
