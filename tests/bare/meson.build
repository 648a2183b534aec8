# One freestanding guest, linked once for each way into an ELF kernel.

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

bare_library = static_library(
  'bare',
  arch / 'arch.c',
  'balloon.c',
  'devices.c',
  'library.c',
  'main.c',
  'memory.c',
  'virtio.c',
  'vsock.c',
  c_args: bare_args,
  include_directories: root,
  override_options: bare_options,
  pic: false,
)

foreach name, defines : {'bare.elf': [], 'bare-pvh.elf': ['-DWITH_PVH_NOTE']}
  executable(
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
