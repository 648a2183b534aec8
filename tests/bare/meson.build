# One freestanding guest, linked once for each way into a kernel.

bare_args = [
  '-U_FORTIFY_SOURCE',
  '-fcf-protection=none',
  '-ffreestanding',
  '-fno-pie',
  '-fno-stack-clash-protection',
  '-fno-stack-protector',
  '-mgeneral-regs-only',
]
bare_script = files(arch / 'link.ld')
bare_options = ['b_sanitize=none', 'b_pie=false', 'b_coverage=false']

# The hostile driver needs a second vCPU, which the guest can start only on a PC.
hostile_sources = {
  'aarch64': [],
  'x86_64': ['garbage.c', 'garbage_requests.c', 'hostile.c', 'x86_64/hostile.c'],
}

bare_library = static_library(
  'bare',
  arch / 'arch.c',
  hostile_sources[arch],
  'agent.c',
  'balloon.c',
  'devices.c',
  'library.c',
  'load/blk.c',
  'load/load.c',
  'load/net.c',
  'load/ring.c',
  'load/vsock.c',
  'main.c',
  'memory.c',
  'virtio.c',
  'vsock.c',
  c_args: bare_args,
  include_directories: root,
  override_options: bare_options,
  pic: false,
)

bare_entries = {
  'aarch64': {'bare.elf': []},
  'x86_64': {'bare.elf': [], 'bare-pvh.elf': ['-DWITH_PVH_NOTE']},
}

foreach name, defines : bare_entries[arch]
  bare_elf = executable(
    name,
    arch / 'entry.S',
    c_args: bare_args + defines,
    link_args: [
      '-nostdlib',
      '-static',
      '-Wl,--build-id=none,-z,norelro,-T,' + meson.current_source_dir() / arch / 'link.ld',
    ],
    link_depends: bare_script,
    link_with: bare_library,
    override_options: bare_options,
    pie: false,
  )
endforeach

if arch == 'aarch64'
  custom_target(
    input: bare_elf,
    output: 'bare.Image',
    command: [find_program('objcopy'), '-Obinary', '@INPUT@', '@OUTPUT@'],
    build_by_default: true,
  )
endif
