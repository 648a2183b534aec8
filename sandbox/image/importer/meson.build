importer_deps = [
  confine_dep,
  relay_dep,
  dependency('jansson'),
  dependency('libarchive'),
  dependency('libzstd'),
  dependency('nettle'),
  dependency('zlib'),
]

importer_dep = declare_dependency(
  link_with: static_library(
    'importer',
    'attributes.c',
    'bundle.c',
    'config.c',
    'digest.c',
    'manifest.c',
    'merge.c',
    'stream.c',
    'tar_reader.c',
    'tar_writer.c',
    'tree.c',
    dependencies: importer_deps,
  ),
  dependencies: importer_deps,
)
