# See docs/faults.md.

executable(
  'hutch-on-any-kvm',
  'any_kvm.c',
  objects: hutch.extract_all_objects(recursive: false),
  dependencies: sandbox_dep,
  link_args: '-Wl,--wrap=host_check_virtualization',
)

if arch == 'x86_64'
  executable('inject', 'x86_64/inject.c', 'x86_64/calls.c', 'x86_64/allocators.c', dependencies: base_dep)
endif
