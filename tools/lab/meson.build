lab_sources = files(
  'child.c',
  'export.c',
  'files.c',
  'initramfs.c',
  'machines.c',
  'main.c',
  'qemu.c',
)

lab_init_sources = files('copy.c', 'init.c', 'network.c', 'system.c')
