devices_sources = files(
  'acpi_sleep.c',
  'blk.c',
  'blk_disk.c',
  'blk_freeze.c',
  'blk_metrics.c',
  'blk_sync.c',
  'blk_update.c',
  'blk_uring.c',
  'boot_timer.c',
  'i8042.c',
  'net.c',
  'net_metrics.c',
  'rate_limiter.c',
  'rng.c',
  'serial.c',
  'tap.c',
  'virtio.c',
  'virtio_mmio.c',
  'virtq.c',
  'virtq_stock.c',
  'vsock.c',
  'vsock_backlog.c',
  'vsock_conn.c',
  'vsock_mux.c',
  'vsock_packet.c',
)
devices_deps = [base_dep, dependency('liburing', static: link_statically)]

devices_dep = declare_dependency(
  link_with: static_library('devices', devices_sources, dependencies: devices_deps),
  dependencies: devices_deps,
)
