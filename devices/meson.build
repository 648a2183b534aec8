devices_sources = files(
  'virtio.c',
  'virtio_mmio.c',
  'virtq.c',
)
devices_deps = [base_dep]

devices_dep = declare_dependency(
  link_with: static_library('devices', devices_sources, dependencies: devices_deps),
  dependencies: devices_deps,
)
