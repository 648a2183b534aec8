if not check.found()
  subdir_done()
endif

# Check's macros only: fuzz.c has what they call.
check_headers = check.partial_dependency(compile_args: true, includes: true)

frame = static_library(
  'frame',
  'cell.c',
  'fuzz.c',
  'input.c',
  '../unit/seeded.c',
  get_option('libfuzzer') ? [] : 'replay.c',
  dependencies: [base_dep, check_headers],
  build_by_default: false,
)

guest_dep = declare_dependency(
  link_with: static_library(
    'guest',
    'guest.c',
    '../unit/driver.c',
    dependencies: [devices_dep, check_headers],
    build_by_default: false,
  ),
  dependencies: devices_dep,
)

canary_dep = declare_dependency(sources: 'canary.c')
loader_dep = declare_dependency(sources: 'loader.c')
tap_dep = declare_dependency(sources: 'tap.c')
connection_dep = declare_dependency(sources: '../../sandbox/gateway/connection.c')

# fuzz_NAME.c, and what it is linked with. targets.py has a row for each.
fuzz_targets = {
  'agent': relay_dep,
  'api': [api_dep, tap_dep],
  'audit': sandbox_dep,
  'balloon': guest_dep,
  'block': guest_dep,
  'boot_arm': [boot_dep_for['aarch64'], loader_dep],
  'console': sandbox_dep,
  'copy': [relay_dep, canary_dep],
  'diff': sandbox_dep,
  'files': [files_dep, canary_dep],
  'gateway': [policy_dep, connection_dep],
  'http': base_dep,
  'importer': importer_dep,
  'keeper': sandbox_dep,
  'layers': layer_rig_dep,
  'mcp': sandbox_dep,
  'metadata': devices_dep,
  'net': [guest_dep, tap_dep],
  'opening': policy_dep,
  'ports': devices_dep,
  'ring': devices_dep,
  'rng': guest_dep,
  'trace': sandbox_dep,
  'transport': guest_dep,
  'vsock': guest_dep,
}

if arch == 'x86_64'
  fuzz_targets += {'boot_x86': [boot_dep, loader_dep], 'state': [vmm_dep, tap_dep]}
endif

# The functions for which a target has a STAND_IN().
stand_ins = {
  'api': ['file_open_sink', 'logger_update'],
  'diff': ['session_dial', 'session_explain_loss', 'session_open'],
  'gateway': ['connect', 'socket'],
  'keeper': ['jail_connect', 'monitor_back_off', 'monitor_wait', 'monitor_wait_for_end'],
  'mcp': ['entry_draft', 'store_sweep', 'worker_ask_to_end', 'worker_start'],
  'state': ['ioctl', 'open64'],
  'trace': ['jail_connect', 'monitor_wait'],
}

foreach name, fuzzed : fuzz_targets
  link_args = get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : []
  foreach function : stand_ins.get(name, [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    dependencies: [check_headers, fuzzed],
    link_whole: frame,
    link_args: link_args,
    build_by_default: false,
  )
endforeach
