#include "vmm/x86_64/cpu_features.h"

#include "base/text.h"

#define EAX offsetof(struct kvm_cpuid_entry2, eax)
#define EBX offsetof(struct kvm_cpuid_entry2, ebx)
#define ECX offsetof(struct kvm_cpuid_entry2, ecx)
#define EDX offsetof(struct kvm_cpuid_entry2, edx)

/*
 * The names are Linux's, from bit 0 up. A bit with `-` or with nothing has no name; one with `*`
 * promises nothing, as it reflects the guest's own settings, its topology, or a quirk.
 */
static const struct feature_word {
	uint32_t leaf, subleaf;
	size_t reg;
	const char *names;
} words[] = {
	{ 0x1, 0, ECX,
	  "pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm "
	  "- pcid dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave * avx f16c "
	  "rdrand hypervisor" },
	{ 0x1, 0, EDX,
	  "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 pn clflush - "
	  "dts acpi mmx fxsr sse sse2 ss * tm ia64 pbe" },
	{ 0x6, 0, EAX, "dtherm ida arat" },
	{ 0x7, 0, EBX,
	  "fsgsbase tsc_adjust sgx bmi1 hle avx2 * smep bmi2 erms invpcid rtm cqm * mpx rdt_a "
	  "avx512f avx512dq rdseed adx smap avx512ifma - clflushopt clwb intel_pt avx512pf "
	  "avx512er avx512cd sha_ni avx512bw avx512vl" },
	{ 0x7, 0, ECX,
	  "- avx512vbmi umip pku * waitpkg avx512_vbmi2 shstk gfni vaes vpclmulqdq avx512_vnni "
	  "avx512_bitalg tme avx512_vpopcntdq - la57 - - - - - rdpid - bus_lock_detect cldemote - "
	  "movdiri movdir64b enqcmd sgx_lc" },
	{ 0x7, 0, EDX,
	  "- - avx512_4vnniw avx512_4fmaps fsrm - - - avx512_vp2intersect srbds_ctrl md_clear "
	  "rtm_always_abort - tsx_force_abort serialize hybrid_cpu tsxldtrk - pconfig arch_lbr ibt "
	  "- amx_bf16 avx512_fp16 amx_tile amx_int8 spec_ctrl intel_stibp flush_l1d "
	  "arch_capabilities core_capabilities spec_ctrl_ssbd" },
	{ 0x7, 1, EAX,
	  "sha512 sm3 sm4 - avx_vnni avx512_bf16 lass cmpccxadd - - fzrm fsrs fsrc - - - - fred "
	  "lkgs wrmsrns - amx_fp16 - avx_ifma - - lam" },
	{ 0x7, 1, EDX,
	  "- - - - avx_vnni_int8 avx_ne_convert - - amx_complex - avx_vnni_int16 - - - prefetchiti "
	  "- - - - avx10 - apx" },
	{ 0x7, 2, EDX, "intel_psfd ipred_ctrl rrsba_ctrl ddpd_u bhi_ctrl mcdt_no" },
	{ 0xd, 0, EAX,
	  "xsave_x87 xsave_sse xsave_avx xsave_bndregs xsave_bndcsr xsave_opmask xsave_zmm_hi256 "
	  "xsave_hi16_zmm - xsave_pkru - - - - - - - *" },
	{ 0xd, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves xfd" },
	{ 0xd, 1, ECX, "- - - - - - - - - - - xsave_cet_user xsave_cet_kernel" },
	{ 0x40000001, 0, EAX,
	  "kvmclock kvm_nopiodelay kvm_mmu kvmclock2 kvm_asyncpf kvm_steal_time kvm_pv_eoi "
	  "kvm_pv_unhalt - kvm_pv_tlb_flush kvm_asyncpf_vmexit kvm_pv_ipi kvm_poll_control "
	  "kvm_pv_sched_yield kvm_asyncpf_int kvm_msi_ext_dest_id - - - - - - - - kvmclock_stable" },
	{ 0x80000001, 0, ECX,
	  "lahf_lm * svm extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw ibs xop "
	  "skinit wdt - lwp fma4 tce - nodeid_msr - tbm * perfctr_core" },
	/* AMD repeats the first leaf's bits here. */
	{ 0x80000001, 0, EDX,
	  "* * * * * * * * * * - syscall * * * * * * - mp nx - mmxext * * fxsr_opt pdpe1gb rdtscp "
	  "- lm 3dnowext 3dnow" },
	{ 0x80000007, 0, EDX, "- - - - - - - - nonstop_tsc" },
	{ 0x80000008, 0, EBX,
	  "clzero irperf xsaveerptr - rdpru - - - - wbnoinvd - - amd_ibpb - amd_ibrs amd_stibp - "
	  "amd_stibp_always_on - amd_ibrs_same_mode - - - amd_ppin amd_ssbd virt_ssbd amd_ssb_no "
	  "cppc amd_psfd btc_no amd_ibpb_ret" },
	{ 0x80000021, 0, EAX,
	  "no_nested_data_bp wrmsr_xx_base_ns lfence_rdtsc - - verw_clear null_sel_clr_base - "
	  "autoibrs no_smm_ctl_msr - - - - - - - - - - - - - - - - - sbpb ibpb_brtype srso_no" },
};

static uint32_t bits_of(struct cpuid *cpuid, const struct feature_word *word)
{
	const char *entry = (const char *)cpuid_find(cpuid, word->leaf, word->subleaf);

	return entry ? *(const uint32_t *)(entry + word->reg) : 0;
}

static void name_bits(char *text, size_t size, const struct feature_word *word, uint32_t bits)
{
	const char *name = word->names;

	for (unsigned int bit = 0; bit < 32; bit++) {
		int length = (int)strcspn(name, " ");

		if ((bits & BIT(bit)) && (!length || *name == '-'))
			text_append(text, size, " cpuid(%#x,%u).e%cx[%u]", word->leaf,
				    word->subleaf,
				    (char)('a' + (word->reg - EAX) / sizeof(uint32_t)), bit);
		else if ((bits & BIT(bit)) && *name != '*')
			text_append(text, size, " %.*s", length, name);
		name += length + (name[length] == ' ');
	}
}

int cpu_features_check(struct cpuid *shown, struct cpuid *available, struct error *err)
{
	char missing[sizeof(err->message)] = "";

	ARRAY_FOR_EACH(word, words)
		name_bits(missing, sizeof(missing), word,
			  bits_of(shown, word) & ~bits_of(available, word));
	if (*missing)
		return error_set(err, "this host lacks CPU features that the guest was shown:%s",
				 missing);
	return 0;
}

bool cpu_features_have_steady_tsc(struct cpuid *shown)
{
	return bits_of(shown, &(struct feature_word){ 0x80000007, 0, EDX }) & BIT(8);
}

bool cpu_features_have_arch_capabilities(struct cpuid *shown)
{
	return bits_of(shown, &(struct feature_word){ 0x7, 0, EDX }) & BIT(29);
}

bool cpu_features_are_in(uint32_t leaf, uint32_t subleaf)
{
	ARRAY_FOR_EACH(word, words)
		if (word->leaf == leaf && word->subleaf == subleaf)
			return true;
	return false;
}
