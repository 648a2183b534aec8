# The agent, which the lab's init shares.
agent_dep = declare_dependency(
  link_with: static_library(
    'agent',
    'agent.c',
    'cgroup.c',
    'copy.c',
    'gauge.c',
    'mount_relay.c',
    'mounts.c',
    'process.c',
    'request.c',
    'spawn.c',
    'user.c',
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)

subdir('egress')

hutch_init = executable(
  'hutch-init',
  'assign.c',
  'diff.c',
  'host_link.c',
  'keyboard.c',
  'main.c',
  'own_files.c',
  'preload.c',
  'root.c',
  'shutdown.c',
  'system.c',
  'trace/collector.c',
  'trace/exec_events.c',
  'trace/sources.c',
  'trace/trace.c',
  'wall_clock.c',
  arch / 'system.c',
  dependencies: [agent_dep, egress_dep],
  install: true,
  install_dir: 'lib/hutch/guest',
  kwargs: static_program,
)

lab_init = executable(
  'lab-init-unstripped',
  lab_init_sources,
  dependencies: agent_dep,
  kwargs: static_program,
)

# The files that guests and the lab boot.

lab_files = []
if not get_option('guest')
  subdir_done()
endif

guest_dir = 'lib/hutch/guest'
script_library = files('../tools/common.sh')
for_arch = [find_program('env'), 'HUTCH_ARCH=' + arch]

custom_target(
  'guest kernel',
  output: {'aarch64': ['vmlinux'], 'x86_64': ['vmlinux', 'bzImage']}[arch],
  command: [for_arch, files('../tools/build-kernel'), '@OUTDIR@'],
  depend_files: [script_library, files('kernel/common.config', 'kernel/@0@.config'.format(arch))],
  console: true,
  build_by_default: true,
  install: true,
  install_dir: {'aarch64': [guest_dir], 'x86_64': [guest_dir, false]}[arch],
)

lab_files += custom_target(
  'lab kernel',
  output: 'debian',
  command: [for_arch, files('../tools/fetch-debian-kernel'), '@OUTPUT@'],
  depend_files: script_library,
  console: true,
  install: true,
  install_dir: guest_dir,
)

lab_files += custom_target(
  'lab init',
  output: 'lab-init',
  input: lab_init,
  command: [find_program('strip'), '-o', '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: guest_dir,
)

custom_target(
  'initramfs',
  output: 'initrd.img',
  input: hutch_init,
  command: [for_arch, files('../tools/build-initrd'), '@INPUT@', '@OUTPUT@'],
  depend_files: script_library,
  install: true,
  install_dir: guest_dir,
)

custom_target(
  'root file system',
  output: 'rootfs.img',
  input: [find_program('busybox').full_path(), hutch_init],
  command: [for_arch, files('../tools/build-rootfs'), '@INPUT@', '@OUTPUT@'],
  depend_files: [script_library, files('rootfs/etc/group', 'rootfs/etc/hosts', 'rootfs/etc/passwd')],
  install: true,
  install_dir: guest_dir,
)
