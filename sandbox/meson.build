# The host's end of the agent's protocol, which hutch-lab shares.
relay_dep = declare_dependency(
  link_with: static_library(
    'relay',
    'copy.c',
    'guest_text.c',
    'relay.c',
    'streams.c',
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)

subdir('files')
subdir('gateway')

sandbox_deps = [files_dep, policy_dep, relay_dep, confine_dep, dependency('jansson', static: link_statically)]

sandbox_dep = declare_dependency(
  link_with: static_library(
    'sandbox',
    'command.c',
    'commands/disk.c',
    'commands/doctor.c',
    'commands/run.c',
    'console.c',
    'host.c',
    'jail.c',
    'listing.c',
    'monitor.c',
    'paths.c',
    'record.c',
    'rest.c',
    'sandbox.c',
    'store.c',
    'units.c',
    arch / 'host.c',
    dependencies: sandbox_deps,
  ),
  dependencies: sandbox_deps,
)
