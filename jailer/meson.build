# seccomp/rule.h says why the tables reach the generator by way of the target's compiler.
seccomp_tables = []
foreach name : ['files', 'gateway', 'importer', 'jail', 'keeper', 'monitor', arch]
  seccomp_tables += custom_target(
    input: static_library(
      'seccomp_' + name,
      'seccomp' / name + '.c',
      c_args: '-fno-lto',
      include_directories: root,
    ).extract_all_objects(recursive: false),
    output: name + '.rules',
    command: [find_program('objcopy'), '-Obinary', '--only-section=rules', '@INPUT@', '@OUTPUT@'],
  )
endforeach

seccomp_generator = executable(
  'seccomp_generate',
  'seccomp/generate.c',
  dependencies: dependency('libseccomp', version: '>= 2.5', native: true),
  include_directories: root,
  native: true,
  override_options: ['b_sanitize=none', 'b_coverage=false'], # libseccomp leaks
)

seccomp_filters = custom_target(
  input: seccomp_tables,
  output: 'seccomp_filters.h',
  command: [seccomp_generator, arch, '@INPUT@'],
  capture: true,
)

cap_ng = dependency('libcap-ng', static: link_statically)

confine_dep = declare_dependency(
  link_with: static_library(
    'confine',
    'beneath.c',
    'confine_namespaces.c',
    'confine_privileges.c',
    'confine_root.c',
    'confine_thread.c',
    seccomp_filters,
    dependencies: [base_dep, cap_ng],
  ),
  dependencies: base_dep,
)

jailer_sources = files('cgroup.c', 'config.c', 'files.c', 'launch.c', 'main.c')
jailer_deps = [confine_dep]
if link_statically
  # Only capng_change_id(), which is never called, wants these. They would bring in all of NSS.
  foreach function : ['getpwuid', 'initgroups']
    jailer_deps += declare_dependency(
      link_args: '-Wl,--wrap=@0@,--defsym=__wrap_@0@=abort'.format(function),
    )
  endforeach
endif
