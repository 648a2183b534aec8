/* The bits of CPUID that promise the guest something, which another host then has to keep. */
#pragma once

#include "vmm/x86_64/cpuid.h"

/* Fails, with their names, if `shown` has features that `available` lacks. */
MUST_CHECK int cpu_features_check(struct cpuid *shown, struct cpuid *available, struct error *err);
/* Whether the guest may rely on its TSC never changing its rate. */
bool cpu_features_have_steady_tsc(struct cpuid *shown);
bool cpu_features_have_arch_capabilities(struct cpuid *shown);
/* Whether a leaf is one of those that list features. */
bool cpu_features_are_in(uint32_t leaf, uint32_t subleaf);
