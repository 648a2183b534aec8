boot_sources = files(
  'archive.c',
  'cmdline.c',
  'deflate.c',
  'format.c',
  'image.c',
  'initrd.c',
)
boot_arch_sources = {
  'x86_64': files(
    'x86_64/acpi.c',
    'x86_64/aml.c',
    'x86_64/boot.c',
    'x86_64/bzimage.c',
    'x86_64/dsdt.c',
    'x86_64/handoff.c',
    'x86_64/mptable.c',
    'x86_64/vmlinux.c',
  ),
}

boot_dep = declare_dependency(
  link_with: static_library('boot', boot_sources, boot_arch_sources[arch], dependencies: base_dep),
  dependencies: base_dep,
)
