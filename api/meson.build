api_deps = [vmm_dep]

api_dep = declare_dependency(
  link_with: static_library(
    'api',
    'api_metrics.c',
    'config.c',
    'console.c',
    'flags.c',
    'json.c',
    'limiters.c',
    'logger.c',
    'metadata.c',
    'metrics.c',
    'metrics_line.c',
    'monitor.c',
    'objects.c',
    'routes.c',
    'schema.c',
    'serial.c',
    'server.c',
    'signals.c',
    'snapshots.c',
    'updates.c',
    dependencies: api_deps,
  ),
  dependencies: api_deps,
)
