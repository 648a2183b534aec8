# Parsers and decisions, with no I/O. hutch shares them.
policy_dep = declare_dependency(
  link_with: static_library(
    'policy',
    'host.c',
    'messages.c',
    'opening.c',
    'opening_http.c',
    'opening_tls.c',
    'policy.c',
    'rule.c',
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)

gateway_sources = files('connection.c', 'main.c', 'resolver.c')
gateway_deps = [policy_dep, confine_dep, dependency('libcares')]
