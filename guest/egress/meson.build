egress_dep = declare_dependency(
  link_with: static_library(
    'egress',
    'capture.c',
    'dns.c',
    'egress.c',
    'inbound.c',
    'link.c',
    'names.c',
    'outbound.c',
    'packet.c',
    'vsock.c',
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)
