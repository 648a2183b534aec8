# Programs that tests copy into a Linux guest.

executable('peer', 'peer.c', dependencies: base_dep, kwargs: static_program)
executable('load', 'load.c', dependencies: base_dep, kwargs: static_program)
