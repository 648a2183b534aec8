# The server of a mount.
files_dep = declare_dependency(
  link_with: static_library(
    'files',
    'attributes.c',
    'contents.c',
    'names.c',
    'nodes.c',
    'place.c',
    'process.c',
    'rules.c',
    'server.c',
    'spelling.c',
    dependencies: confine_dep,
  ),
  dependencies: confine_dep,
)
