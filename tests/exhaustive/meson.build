base_sources = files('../../base/guest_mem.c', '../../base/iov.c')
walker_source = files('../../devices/virtq.c')
core_sources = base_sources + walker_source

core_checks = static_library(
  'checks',
  'chains.c',
  'cursors.c',
  'main.c',
  'ranges.c',
  'rig.c',
  'rings.c',
  include_directories: root,
  build_by_default: false,
)

executable(
  'check',
  core_sources,
  include_directories: root,
  link_whole: core_checks,
  build_by_default: false,
)

executable(
  'check-fetches',
  'fetches.c',
  base_sources,
  include_directories: root,
  link_whole: core_checks,
  link_with: static_library(
    'watched',
    walker_source,
    c_args: [
      '-fsanitize=thread',
      '--param=tsan-instrument-func-entry-exit=0',
      cc.get_supported_arguments('-Wno-tsan'),
    ],
    include_directories: root,
    override_options: ['b_sanitize=none'],
    build_by_default: false,
  ),
  build_by_default: false,
)

mutants = custom_target(
  input: ['../../base/checked.h', core_sources],
  output: ['mutants.c', 'mutants.jsonl'],
  command: [find_program('mutate.py'), '@OUTPUT@', '@INPUT@'],
)

executable(
  'check-mutant',
  mutants[0],
  include_directories: root,
  link_whole: core_checks,
  override_options: ['werror=false', 'warning_level=0'],
  build_by_default: false,
)
