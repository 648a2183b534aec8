/* A vCPU's registers, which KVM reads and writes one at a time, by id. */
#pragma once

#include "vmm/cpu_config.h"
#include "vmm/kvm.h"

#define REGISTERS_MAX 1024

#define CORE_REGISTER(member) \
	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(regs.member))

struct saved_register {
	uint64_t id;
	uint64_t value[2]; /* only SVE, which guests are not given, has wider ones */
};

struct register_list {
	uint32_t count;
	struct saved_register entries[REGISTERS_MAX];
};

MUST_CHECK int register_set(int vcpu_fd, uint64_t id, uint64_t value, struct error *err);
/* Before any vCPU has run, since KVM then fixes the ID registers. */
MUST_CHECK int register_modify(int vcpu_fd, const struct register_modifier *modifier,
			       struct error *err);

/* Reads all that KVM lists. */
MUST_CHECK int registers_save(struct register_list *list, int vcpu_fd, struct error *err);
/*
 * A refusal names the CPU features that this host lacks. The counters belong to the whole machine,
 * so only the first vCPU's are loaded.
 */
MUST_CHECK int registers_load(const struct register_list *list, int vcpu_fd, bool is_first,
			      struct error *err);
