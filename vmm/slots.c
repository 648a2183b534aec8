#include "vmm/slots.h"

#include <linux/virtio_mmio.h>

#include "vmm/arch.h"
#include "vmm/machine.h"

static struct worker *choose_worker(struct vm *vm, const struct virtio_dev *dev, struct error *err)
{
	struct slot_set *slots = &vm->slots;
	struct worker *worker = &slots->workers[slots->worker_count];
	bool blocks = dev->ops->blocks;

	if (!blocks && slots->shared_worker)
		return slots->shared_worker;
	if (worker_init(worker, blocks, vm->host->seccomp, err) < 0)
		return NULL;
	slots->worker_count++;
	if (!blocks)
		slots->shared_worker = worker;
	return worker;
}

static int plug(struct vm *vm, struct virtio_dev *dev, struct error *err)
{
	unsigned int index = vm->slots.count;
	struct slot *slot = &vm->slots.all[index];
	uint64_t address = arch_layout.virtio + index * VIRTIO_MMIO_SIZE;
	struct worker *worker = choose_worker(vm, dev, err);

	if (!worker)
		return -1;

	AUTO_CLOSE int irq_fd = kvm_open_irq(&vm->kvm, arch_layout.virtio_irq + index, err);

	if (irq_fd < 0 ||
	    virtio_mmio_init(&slot->mmio, dev, &vm->ram.mem, &worker->loop, irq_fd, err) < 0)
		return -1;
	slot->irq_fd = take_fd(&irq_fd);
	vm->slots.count++;

	bus_add(&vm->mmio, address, VIRTIO_MMIO_SIZE, &slot->mmio.io);
	for (unsigned int queue = 0; queue < dev->queue_count; queue++)
		if (kvm_add_doorbell(&vm->kvm, address + VIRTIO_MMIO_QUEUE_NOTIFY, queue,
				     slot->mmio.kicks[queue].fd, err) < 0)
			return -1;
	return 0;
}

int slots_create(struct vm *vm, struct error *err)
{
	const struct vm_spec *spec = vm->spec;

	if (!spec->device_count)
		return 0;
	vm->slots.all = calloc(spec->device_count, sizeof(struct slot));
	vm->slots.workers = calloc(spec->device_count, sizeof(struct worker));
	if (!vm->slots.all || !vm->slots.workers)
		return error_errno(err, "cannot allocate the devices' slots");
	for (unsigned int i = 0; i < spec->device_count; i++)
		if (plug(vm, spec->devices[i]->dev, err) < 0)
			return -1;
	return 0;
}

int slots_start(struct slot_set *slots, struct error *err)
{
	unsigned int started = 0, confined = 0;

	while (started < slots->worker_count && worker_start(&slots->workers[started], err) == 0)
		started++;
	for (unsigned int i = 0; i < started; i++)
		confined += thread_await(&slots->workers[i].thread, err) == 0;
	return confined == slots->worker_count ? 0 : -1;
}

void slots_set_paused(struct slot_set *slots, bool paused)
{
	for (unsigned int i = 0; i < slots->worker_count; i++)
		loop_set_paused(&slots->workers[i].loop, paused);
	for (unsigned int i = 0; !paused && i < slots->count; i++)
		virtio_mmio_unpaused(&slots->all[i].mmio);
}

void slots_destroy(struct slot_set *slots)
{
	for (unsigned int i = 0; i < slots->worker_count; i++)
		worker_stop(&slots->workers[i]);
	for (unsigned int i = 0; i < slots->count; i++) {
		virtio_mmio_destroy(&slots->all[i].mmio);
		close(slots->all[i].irq_fd);
	}
	for (unsigned int i = 0; i < slots->worker_count; i++)
		loop_destroy(&slots->workers[i].loop);
	free(slots->all);
	free(slots->workers);
	*slots = (struct slot_set){ 0 };
}
