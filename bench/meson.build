executable('stopwatch', 'stopwatch.c', dependencies: base_dep, kwargs: static_program)
executable('api-floor', 'api_floor.c', dependencies: confine_dep, kwargs: static_program)

if arch == 'x86_64'
  executable('floor', 'x86_64/floor.c', kwargs: static_program)
endif

executable('io-floor', 'io_floor.c', dependencies: devices_dep)
