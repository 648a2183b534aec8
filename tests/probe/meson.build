executable('probe', 'probe.c', dependencies: confine_dep, kwargs: static_program)
