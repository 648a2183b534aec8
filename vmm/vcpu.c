#include "vmm/vcpu.h"

#include <sys/mman.h>

#include "base/text.h"
#include "vmm/arch.h"
#include "vmm/machine.h"

#define EXITS(kind)                                                       \
	METRIC_COUNTER_AS("exit_" #kind, struct vcpu_counts, kind.count), \
		METRIC_SPAN_AS("exit_" #kind "_agg", struct vcpu_counts, kind.time)

struct vcpu_counts vcpu_counts;

const struct metric_field vcpu_metrics[] = {
	EXITS(io_in),
	EXITS(io_out),
	EXITS(mmio_read),
	EXITS(mmio_write),
	METRIC_COUNTER(struct vcpu_counts, failures),
	METRIC_COUNTER(struct vcpu_counts, kvmclock_ctrl_fails),
	METRIC_END,
};

void vcpu_count_exit(struct vcpu_exits *exits, uint64_t begun)
{
	metric_count(&exits->count);
	metric_span_end(&exits->time, begun);
}

static void serve_mmio(struct vcpu *vcpu)
{
	struct kvm_run *run = vcpu->run;
	uint64_t begun = metric_span_begin();

	bus_access(&vcpu->vm->mmio, run->mmio.phys_addr, run->mmio.data, run->mmio.len,
		   run->mmio.is_write);
	vcpu_count_exit(run->mmio.is_write ? &vcpu_counts.mmio_write : &vcpu_counts.mmio_read,
			begun);
}

static void serve_system_event(struct vcpu *vcpu, uint32_t type)
{
	if (type == KVM_SYSTEM_EVENT_SHUTDOWN)
		machine_end(vcpu->vm, VM_END_POWER_OFF);
	else if (type == KVM_SYSTEM_EVENT_RESET)
		machine_end(vcpu->vm, VM_END_RESET);
	else
		machine_fault(vcpu->vm, "the guest raised system event %u", type);
}

static void serve_exit(struct vcpu *vcpu)
{
	struct kvm_run *run = vcpu->run;

	switch (run->exit_reason) {
	case KVM_EXIT_MMIO:
		serve_mmio(vcpu);
		break;
	case KVM_EXIT_SYSTEM_EVENT:
		serve_system_event(vcpu, run->system_event.type);
		break;
	case KVM_EXIT_FAIL_ENTRY:
		machine_fault(vcpu->vm,
			      "the processor refused to enter the guest, with reason %#jx",
			      (uintmax_t)run->fail_entry.hardware_entry_failure_reason);
		break;
	case KVM_EXIT_INTERNAL_ERROR:
		machine_fault(vcpu->vm, "KVM %s (internal error %u)",
			      run->internal.suberror == KVM_INTERNAL_ERROR_EMULATION ?
				      "cannot emulate an instruction of the guest" :
				      "cannot go on",
			      run->internal.suberror);
		break;
	default:
		if (!arch_serve_exit(vcpu))
			machine_fault(vcpu->vm, "KVM exit %u is not handled", run->exit_reason);
	}
}

/*
 * KVM finishes the instruction behind an exit only when it is entered again, and until then the
 * vCPU's state cannot be read out. So the one way to pause is for KVM_RUN itself to be interrupted.
 */
static void run_until_interrupted(struct vcpu *vcpu)
{
	while (!vcpu->vm->has_ended) {
		if (ioctl(vcpu->fd, KVM_RUN, 0) == 0)
			serve_exit(vcpu);
		else if (errno == EINTR)
			return;
		else if (errno != EAGAIN) /* a vCPU that the guest has just started */
			machine_fault(vcpu->vm, "KVM_RUN failed: %s", strerror(errno));
	}
}

static void obey_orders(struct thread *thread)
{
	struct vcpu *vcpu = container_of(thread, struct vcpu, thread);
	struct vcpu_set *vcpus = &vcpu->vm->vcpus;

	pthread_mutex_lock(&vcpus->lock);
	while (vcpus->order != VCPU_QUIT) {
		if (vcpus->order == VCPU_PAUSE || vcpu->vm->has_ended) {
			pthread_cond_wait(&vcpus->changed, &vcpus->lock);
			continue;
		}
		vcpus->running++;
		pthread_mutex_unlock(&vcpus->lock);
		run_until_interrupted(vcpu);
		pthread_mutex_lock(&vcpus->lock);
		if (--vcpus->running == 0)
			pthread_cond_broadcast(&vcpus->changed);
	}
	pthread_mutex_unlock(&vcpus->lock);
}

static int add_vcpu(struct vm *vm, struct error *err)
{
	struct vcpu_set *vcpus = &vm->vcpus;
	AUTO_CLOSE int fd = kvm_call(vm->kvm.vm_fd, KVM_CREATE_VCPU, vcpus->count, err);

	if (fd < 0)
		return -1;

	void *run = mmap(NULL, vcpus->run_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct vcpu *vcpu = &vcpus->all[vcpus->count];

	if (run == MAP_FAILED)
		return error_errno(err, "cannot map its shared page");
	*vcpu = (struct vcpu){
		.vm = vm,
		.index = vcpus->count++,
		.fd = take_fd(&fd),
		.run = run,
		.thread = { .policy = CONFINE_VCPU,
			    .seccomp = vm->host->seccomp,
			    .run = obey_orders },
	};
	/* Kata finds the threads by Firecracker's name for them. */
	text_format(vcpu->thread.name, sizeof(vcpu->thread.name), "fc_vcpu %u", vcpu->index);
	return 0;
}

int vcpus_create(struct vm *vm, struct error *err)
{
	unsigned int count = vm->spec->machine.vcpu_count;
	int run_size = kvm_call(vm->kvm.system_fd, KVM_GET_VCPU_MMAP_SIZE, 0, err);

	if (run_size < 0)
		return -1;
	vm->vcpus = (struct vcpu_set){
		.all = calloc(count, sizeof(struct vcpu)),
		.run_size = (size_t)run_size,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	if (!vm->vcpus.all)
		return error_errno(err, "cannot allocate the vCPUs");
	while (vm->vcpus.count < count)
		if (add_vcpu(vm, err) < 0)
			return error_prefix(err, "vCPU %u", vm->vcpus.count);
	return 0;
}

int vcpus_start(struct vcpu_set *vcpus, struct error *err)
{
	FOR_EACH_VCPU(vcpu, vcpus)
		if (thread_start(&vcpu->thread, err) < 0)
			return -1;
	return 0;
}

int vcpus_await(struct vcpu_set *vcpus, struct error *err)
{
	FOR_EACH_VCPU(vcpu, vcpus)
		if (thread_await(&vcpu->thread, err) < 0)
			return -1;
	return 0;
}

static void give_order(struct vcpu_set *vcpus, enum vcpu_order order)
{
	pthread_mutex_lock(&vcpus->lock);
	vcpus->order = order;
	FOR_EACH_VCPU(vcpu, vcpus)
		vcpu->run->immediate_exit = order != VCPU_RUN;
	pthread_mutex_unlock(&vcpus->lock);
	pthread_cond_broadcast(&vcpus->changed);
}

void vcpus_pause(struct vcpu_set *vcpus)
{
	/* The signal reaches a vCPU that is in KVM, and the flag one that is on its way in. */
	give_order(vcpus, VCPU_PAUSE);
	FOR_EACH_VCPU(vcpu, vcpus)
		thread_kick(&vcpu->thread);

	pthread_mutex_lock(&vcpus->lock);
	while (vcpus->running)
		pthread_cond_wait(&vcpus->changed, &vcpus->lock);
	pthread_mutex_unlock(&vcpus->lock);

	FOR_EACH_VCPU(vcpu, vcpus)
		arch_vcpu_paused(vcpu);
}

void vcpus_resume(struct vcpu_set *vcpus)
{
	give_order(vcpus, VCPU_RUN);
}

void vcpus_destroy(struct vcpu_set *vcpus)
{
	if (!vcpus->all)
		return;
	give_order(vcpus, VCPU_QUIT);
	FOR_EACH_VCPU(vcpu, vcpus) {
		thread_join(&vcpu->thread);
		munmap(vcpu->run, vcpus->run_size);
		close(vcpu->fd);
	}
	free(vcpus->all);
	*vcpus = (struct vcpu_set){ 0 };
}
