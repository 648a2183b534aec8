/* Model-specific registers. */
#pragma once

#include "vmm/kvm.h"

#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT_TYPE 0x2ff

MUST_CHECK int msr_get(int vcpu_fd, uint32_t index, uint64_t *value, struct error *err);
MUST_CHECK int msr_set(int vcpu_fd, uint32_t index, uint64_t value, struct error *err);
