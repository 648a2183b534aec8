lab_sources = files('child.c', 'export.c', 'initramfs.c', 'main.c', 'qemu.c', '@0@.c'.format(arch))

lab_init = executable(
  'lab-init',
  'copy.c',
  'init.c',
  'network.c',
  'system.c',
  dependencies: base_dep,
  kwargs: static_program,
)
