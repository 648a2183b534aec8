#include "vmm/machine.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/random.h"
#include "vmm/arch.h"

#define GENERATION_ID_SIZE 16

/* False if the machine has ended already. */
static bool claim_end(struct vm *vm, enum vm_end end)
{
	if (atomic_exchange(&vm->has_ended, true))
		return false;
	vm->end = end;
	return true;
}

void machine_end(struct vm *vm, enum vm_end end)
{
	if (claim_end(vm, end))
		event_signal(vm->end_fd);
}

void machine_fault(struct vm *vm, const char *format, ...)
{
	char cause[256];
	va_list args;

	if (!claim_end(vm, VM_END_FAULT))
		return;
	metric_count(&vcpu_counts.failures);
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	log_error("%s", cause);
	event_signal(vm->end_fd);
}

static void on_power(struct power_line *line, enum power_event event)
{
	machine_end(container_of(line, struct vm, power),
		    event == POWER_OFF ? VM_END_POWER_OFF : VM_END_RESET);
}

static void on_end(struct watch *watch, uint32_t events)
{
	struct vm *vm = container_of(watch, struct vm, end_watch);

	watch_stop(watch);
	for (unsigned int i = 0; i < vm->spec->device_count; i++)
		if (vm->spec->devices[i]->config.kind == DEVICE_BLK)
			blk_settle(vm->spec->devices[i]->dev);
	vm->host->ended(vm->host, vm->end);
}

void machine_set_saving(struct vm *vm, bool is_saving)
{
	vm->is_saving = is_saving;
	watch_set(&vm->end_watch, is_saving ? 0 : EPOLLIN);
}

void machine_renew_identity(struct vm *vm)
{
	const struct guest_mem *mem = &vm->ram.mem;

	random_fill(guest_mem_writable(mem, arch_layout.generation_id, GENERATION_ID_SIZE),
		    GENERATION_ID_SIZE);
	stamps_renew(&vm->stamps, mem);
}

int machine_announce_identity(struct vm *vm, struct error *err)
{
	vm->generation_irq_fd = kvm_open_irq(&vm->kvm, arch_layout.generation_irq, err);
	if (vm->generation_irq_fd < 0)
		return -1;
	event_signal(vm->generation_irq_fd);
	return 0;
}

struct vm *machine_create(struct vm_spec *spec, struct vm_host *host, struct error *err)
{
	const struct machine_config *config = &spec->machine;
	struct ram_options ram = {
		.size = config->mem_size_mib * MIB,
		.huge_pages = config->huge_pages,
		.track_dirty = config->track_dirty_pages,
		.track_dropped = spec_find_device(spec, DEVICE_BALLOON, ""),
	};
	struct vm *vm = malloc(sizeof(*vm));

	if (!vm) {
		error_errno(err, "cannot allocate the machine");
		return NULL;
	}
	*vm = (struct vm){
		.spec = spec,
		.host = host,
		.paused = true,
		.kvm = { .system_fd = -1, .vm_fd = -1 },
		.serial_irq_fd = -1,
		.generation_irq_fd = -1,
		.power = { on_power },
		.end_fd = -1,
	};
	if (host->boot_timer) {
		boot_timer_init(&vm->boot_timer);
		bus_add(&vm->mmio, arch_layout.boot_timer, BOOT_TIMER_SIZE, &vm->boot_timer.io);
	}
	if (ram_create(&vm->ram, &ram, err) < 0) {
		machine_abandon(vm);
		return NULL;
	}
	return vm;
}

/*
 * Registering a device with KVM starts a slow grace period on recent hosts, which the next change
 * of a memory slot then waits for. So memory comes first and doorbells last.
 */
int machine_build(struct vm *vm, struct error *err)
{
	if (kvm_open(&vm->kvm, vm->spec->cpu, err) < 0 ||
	    kvm_add_ram(&vm->kvm, &vm->ram.mem, err) < 0 || arch_build(vm, err) < 0)
		return -1;

	vm->serial_irq_fd = kvm_open_irq(&vm->kvm, arch_layout.serial_irq, err);
	if (vm->serial_irq_fd < 0)
		return -1;
	serial_init(&vm->serial, vm->host->console_out_fd, vm->serial_irq_fd);
	serial_set_limit(&vm->serial, &vm->host->console_limit);
	return slots_create(vm, err) < 0 ? -1 : vcpus_start(&vm->vcpus, err);
}

int machine_start(struct vm *vm, struct error *err)
{
	struct vm_host *host = vm->host;

	vm->end_fd = event_open();
	if (vm->end_fd < 0 ||
	    watch_start(&vm->end_watch, host->control_loop, vm->end_fd, EPOLLIN, on_end) < 0)
		return error_errno(err, "cannot watch for the machine's end");
	if (host->console_in_fd >= 0 &&
	    serial_attach_input(&vm->serial, host->control_loop, host->console_in_fd, err) < 0)
		return -1;
	if (slots_start(&vm->slots, err) < 0 || vcpus_await(&vm->vcpus, err) < 0)
		return -1;
	return host->seccomp ? confine_thread(CONFINE_CONTROL_RUNNING, err) : 0;
}

void machine_abandon(struct vm *vm)
{
	vcpus_destroy(&vm->vcpus);
	slots_destroy(&vm->slots);
	if (vm->serial_irq_fd >= 0)
		serial_destroy(&vm->serial);
	close_fd(&vm->serial_irq_fd);
	close_fd(&vm->generation_irq_fd);
	watch_stop(&vm->end_watch);
	close_fd(&vm->end_fd);
	arch_destroy(vm);
	kvm_close(&vm->kvm);
	ram_destroy(&vm->ram);
	free(vm);
}
