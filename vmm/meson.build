vmm_arch_sources = {
  'aarch64': files(
    'aarch64/board.c',
    'aarch64/gic.c',
    'aarch64/registers.c',
    'aarch64/state.c',
  ),
  'x86_64': files(
    'x86_64/cpu_features.c',
    'x86_64/cpuid.c',
    'x86_64/entry.c',
    'x86_64/modifiers.c',
    'x86_64/msr.c',
    'x86_64/pc.c',
    'x86_64/state.c',
  ),
}
vmm_sources = files(
  'bus.c',
  'cpu_config.c',
  'kvm.c',
  'machine.c',
  'page_map.c',
  'ram.c',
  'slots.c',
  'snapshot/drives.c',
  'snapshot/files.c',
  'snapshot/load.c',
  'snapshot/memory_file.c',
  'snapshot/page_server.c',
  'snapshot/records.c',
  'snapshot/save.c',
  'snapshot/stamps.c',
  'snapshot/writer.c',
  'spec.c',
  'spec_mmds.c',
  'thread.c',
  'update.c',
  'vcpu.c',
  'vm.c',
  'worker.c',
)
vmm_deps = [base_dep, boot_dep, confine_dep, devices_dep]

vmm_dep = declare_dependency(
  link_with: static_library('vmm', vmm_sources, vmm_arch_sources[arch], dependencies: vmm_deps),
  dependencies: vmm_deps,
)

if arch == 'x86_64'
  install_data('x86_64/baseline.json', install_dir: 'share/hutch/cpu-config')
endif
