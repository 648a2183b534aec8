boot_sources = files(
  'archive.c',
  'cmdline.c',
  'deflate.c',
  'format.c',
  'image.c',
  'initrd.c',
)
boot_arch_sources = {
  'aarch64': files('aarch64/boot.c', 'aarch64/device_tree.c'),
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

boot_arch_deps = {'aarch64': [cc.find_library('fdt', static: link_statically)], 'x86_64': []}

# The arm64 loader is plain C, so its unit tests run on any host.
boot_dep_for = {}
foreach name : arch == 'aarch64' ? [arch] : [arch, 'aarch64']
  deps = [base_dep, boot_arch_deps[name]]
  library = static_library(
    'boot_' + name,
    boot_sources,
    boot_arch_sources[name],
    dependencies: deps,
    build_by_default: false,
  )
  boot_dep_for += {name: declare_dependency(link_with: library, dependencies: deps)}
endforeach

boot_dep = boot_dep_for[arch]
