/*
 * The vCPUs and their threads. Those threads do nothing but run the guest and serve its exits:
 * the control thread reads and writes a vCPU's state, while it is paused.
 */
#pragma once

#include "vmm/spec.h"
#include "vmm/thread.h"

struct vcpu_exits;
struct vm;

struct vcpu {
	struct vm *vm;
	unsigned int index;
	int fd;
	struct kvm_run *run;
	struct thread thread;
};

enum vcpu_order {
	VCPU_PAUSE,
	VCPU_RUN,
	VCPU_QUIT,
};

struct vcpu_set {
	struct vcpu *all;
	unsigned int count;
	size_t run_size;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	enum vcpu_order order;
	unsigned int running; /* how many are between taking the order to run and stopping */
};

/* Call vcpus_destroy() afterwards whether this fails or not. */
MUST_CHECK int vcpus_create(struct vm *vm, struct error *err);
/* Starts the threads, paused; and waits until they are confined. */
MUST_CHECK int vcpus_start(struct vcpu_set *vcpus, struct error *err);
MUST_CHECK int vcpus_await(struct vcpu_set *vcpus, struct error *err);
/* Returns when every vCPU is between two instructions, with no exit half served. */
void vcpus_pause(struct vcpu_set *vcpus);
void vcpus_resume(struct vcpu_set *vcpus);
/* They are paused. Also takes a set that is all zeroes. */
void vcpus_destroy(struct vcpu_set *vcpus);

#define FOR_EACH_VCPU(vcpu, vcpus) \
	for (struct vcpu *vcpu = (vcpus)->all; vcpu < (vcpus)->all + (vcpus)->count; vcpu++)

/* `begun` is from metric_span_begin(). */
void vcpu_count_exit(struct vcpu_exits *exits, uint64_t begun);
