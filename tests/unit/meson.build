check = dependency('check', required: get_option('unit_tests'))
if not check.found()
  subdir_done()
endif

unit_dep = declare_dependency(
  link_with: static_library(
    'unit',
    'driver.c',
    'net_rig.c',
    'seeded.c',
    'unit.c',
    'vsock_driver.c',
    dependencies: [check, devices_dep],
    build_by_default: false,
  ),
  dependencies: check,
)

boot_rig_dep = declare_dependency(sources: 'boot_rig.c', dependencies: boot_dep)
exec_events_dep = declare_dependency(
  sources: '../../guest/trace/exec_events.c',
  dependencies: base_dep,
)
layer_rig_dep = declare_dependency(sources: 'layer_rig.c', dependencies: devices_dep)

# test_NAME.c, and what it tests.
unit_tests = {
  'arm64_boot': boot_dep_for['aarch64'],
  'audit': sandbox_dep,
  'balloon': devices_dep,
  'blk': devices_dep,
  'blk_disk': devices_dep,
  'bus': vmm_dep,
  'channel': base_dep,
  'console': sandbox_dep,
  'egress': egress_dep,
  'exec_events': exec_events_dep,
  'guest_mem': base_dep,
  'http': base_dep,
  'i8042': devices_dep,
  'iov': base_dep,
  'layer_files': layer_rig_dep,
  'layer_model': layer_rig_dep,
  'listener': base_dep,
  'log': base_dep,
  'loop': base_dep,
  'mcp': sandbox_dep,
  'metrics': base_dep,
  'mmds_http': devices_dep,
  'mmds_link': devices_dep,
  'mmds_net': devices_dep,
  'net': devices_dep,
  'opening': policy_dep,
  'options': base_dep,
  'pl031': devices_dep,
  'plain_devices': devices_dep,
  'policy': policy_dep,
  'rate_limiter': devices_dep,
  'rng': devices_dep,
  'schema': api_dep,
  'serial': devices_dep,
  'spec': vmm_dep,
  'staged_file': base_dep,
  'state': base_dep,
  'units': sandbox_dep,
  'virtio_mmio': devices_dep,
  'virtq': devices_dep,
  'vsock': devices_dep,
  'vsock_stream': devices_dep,
}

if arch == 'x86_64'
  unit_tests += {
    'cmdline': boot_rig_dep,
    'firmware': boot_rig_dep,
    'initrd': boot_rig_dep,
    'kernel': boot_rig_dep,
  }
endif

foreach name, tested : unit_tests
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    dependencies: [unit_dep, tested],
    build_by_default: false,
  )
  test(name, program, timeout: 600)
endforeach
