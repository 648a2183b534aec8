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
