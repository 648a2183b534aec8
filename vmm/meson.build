vmm_arch_sources = {
  'x86_64': files(
    'x86_64/cpuid.c',
    'x86_64/entry.c',
    'x86_64/msr.c',
    'x86_64/pc.c',
  ),
}
vmm_sources = files(
  'bus.c',
  'kvm.c',
  'machine.c',
  'ram.c',
  'slots.c',
  'spec.c',
  'thread.c',
  'vcpu.c',
  'vm.c',
  'worker.c',
)
vmm_deps = [base_dep, boot_dep, confine_dep, devices_dep]

vmm_dep = declare_dependency(
  link_with: static_library('vmm', vmm_sources, vmm_arch_sources[arch], dependencies: vmm_deps),
  dependencies: vmm_deps,
)
