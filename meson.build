project(
  'hutch',
  'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu11',
    'buildtype=custom',
    'optimization=2',
    'debug=true',
    'warning_level=2',
    'werror=true',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
arch = host_machine.cpu_family()
if arch not in ['aarch64', 'x86_64']
  error('hutch does not support @0@ hosts'.format(arch))
endif

# A sanitizer's run-time library cannot be linked statically.
link_statically = get_option('b_sanitize') == 'none'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHUTCH_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wlogical-op',
    '-Wmissing-prototypes',
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
    '-Wpointer-arith',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    {'aarch64': '-mbranch-protection=standard', 'x86_64': '-fcf-protection'}[arch],
    '-fdata-sections',
    '-ffunction-sections',
    '-fno-strict-aliasing',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
if not link_statically
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif
if link_statically and get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

# For the programs that run in an empty jail or guest: executable(..., kwargs: static_program).
static_program = {}
monitor_program = {}
if link_statically
  static_args = ['-static-pie']
  # Their own copy of the C library relocates them, and knows this form from the same version on.
  if cc.has_header_symbol('elf.h', 'DT_RELR')
    static_args += cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
  endif
  static_program = {'pie': false, 'link_args': static_args, 'c_args': ['-fPIE']}

  layout = meson.current_source_dir() / 'api/layout.ld'
  monitor_program = static_program + {
    'link_args': static_args + cc.get_supported_link_arguments('-Wl,-T,' + layout),
    'link_depends': layout,
  }
endif

root = include_directories('.')

subdir('base')
subdir('boot')
subdir('jailer')
subdir('devices')
subdir('vmm')
subdir('api')
subdir('sandbox')
subdir('sandbox/image/importer')
subdir('tools/lab')

# The programs are declared here so that they land at the top of the build folder.

hutch = executable('hutch', 'sandbox/main.c', dependencies: sandbox_dep, install: true)
executable('hutch-vmm', 'api/main.c', dependencies: api_dep, kwargs: monitor_program, install: true)

executable(
  'hutch-jailer',
  jailer_sources,
  dependencies: jailer_deps,
  kwargs: static_program,
  install: true,
)

executable(
  'hutch-gateway',
  gateway_sources,
  dependencies: gateway_deps,
  install: true,
  install_dir: 'lib/hutch',
)

executable(
  'hutch-import',
  'sandbox/image/importer/main.c',
  dependencies: importer_dep,
  install: true,
  install_dir: 'lib/hutch',
)

subdir('guest')
executable('hutch-lab', lab_sources, dependencies: relay_dep, link_depends: lab_files, install: true)

subdir('bench')
subdir('tests/bare')
subdir('tests/exhaustive')
subdir('tests/faults')
subdir('tests/guest')
subdir('tests/integration')
subdir('tests/probe')
subdir('tests/peers')
subdir('docs')
install_data('README.md', install_dir: 'share/doc/hutch')
install_data('api/openapi.yaml', install_dir: 'share/doc/hutch/api')

subdir('tests/unit')
subdir('tests/fuzz')
