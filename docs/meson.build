install_subdir(meson.current_source_dir(), exclude_files: 'meson.build', install_dir: 'share/doc/hutch')

man_pages = {
  'hutch': [
    'run untrusted code in a Linux machine of its own',
    [
      'cli.md', 'images.md', 'egress.md', 'mounts.md', 'audit.md', 'mcp.md', 'storage.md',
      'limits.md',
    ],
  ],
  'hutch-jailer': ['confine a microVM monitor', ['jailer.md']],
  'hutch-lab': ['run a command on an emulated host that has KVM', ['lab.md']],
  'hutch-vmm': ['a microVM monitor with a REST API', ['api.md']],
}

foreach program, page : man_pages
  custom_target(
    output: program + '.1',
    input: page[1],
    command: [files('../tools/build-man-page'), program, page[0], '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
