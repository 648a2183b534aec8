# The host's end of the agent's protocol, which hutch-lab shares.
relay_dep = declare_dependency(
  link_with: static_library(
    'relay',
    'guest_text.c',
    'relay.c',
    'streams.c',
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)

sandbox_deps = [relay_dep, confine_dep, dependency('jansson', static: link_statically)]

sandbox_dep = declare_dependency(
  link_with: static_library(
    'sandbox',
    'console.c',
    'disk.c',
    'doctor.c',
    'host.c',
    'jail.c',
    'monitor.c',
    'paths.c',
    'rest.c',
    'run.c',
    'sandbox.c',
    'units.c',
    arch / 'host.c',
    dependencies: sandbox_deps,
  ),
  dependencies: sandbox_deps,
)
