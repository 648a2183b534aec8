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
    'blank_disk.c',
    'cache.c',
    'child.c',
    'command.c',
    'commands/cp.c',
    'commands/disk.c',
    'commands/doctor.c',
    'commands/exec.c',
    'commands/image.c',
    'commands/lifecycle.c',
    'commands/ls.c',
    'commands/policy.c',
    'commands/run.c',
    'commands/snapshot.c',
    'commands/snapshots.c',
    'control.c',
    'create.c',
    'execute.c',
    'host.c',
    'image/convert.c',
    'image/fetch.c',
    'image/image.c',
    'image/pipeline.c',
    'image/reference.c',
    'image/source.c',
    'keeper/agent.c',
    'keeper/cgroup.c',
    'keeper/clients.c',
    'keeper/console.c',
    'keeper/egress.c',
    'keeper/explain.c',
    'keeper/jail.c',
    'keeper/keeper.c',
    'keeper/machine.c',
    'keeper/monitor.c',
    'keeper/mounts.c',
    'keeper/publish.c',
    'keeper/requests.c',
    'keeper/rest.c',
    'keeper/service.c',
    'keeper/warm.c',
    'layers.c',
    'listing.c',
    'mounts.c',
    'network.c',
    'paths.c',
    'record.c',
    'sandbox.c',
    'session.c',
    'store.c',
    'units.c',
    arch / 'host.c',
    dependencies: sandbox_deps,
  ),
  dependencies: sandbox_deps,
)

install_data(
  'completion.bash',
  rename: 'hutch',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
