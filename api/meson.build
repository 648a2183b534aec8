api_deps = [vmm_dep, dependency('jansson', version: '>= 2.14', static: link_statically)]

api_dep = declare_dependency(
  link_with: static_library(
    'api',
    'config.c',
    'console.c',
    'flags.c',
    'json.c',
    'logger.c',
    'monitor.c',
    'objects.c',
    'routes.c',
    'schema.c',
    'server.c',
    'signals.c',
    'snapshots.c',
    dependencies: api_deps,
  ),
  dependencies: api_deps,
)
