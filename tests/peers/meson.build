# The two ends of the agent's protocol on a Unix socket, to be tested with no VM between them.
executable('agent', 'agent.c', dependencies: agent_dep)
executable('copy', 'copy.c', dependencies: relay_dep)
executable('relay', 'relay.c', dependencies: relay_dep)

# The server of a mount, with no keeper.
executable('files', 'files.c', dependencies: files_dep)

# The guest's side of egress, with Unix sockets in place of vsock.
executable('egress', 'egress.c', dependencies: egress_dep)

# What --image does, with no sandbox.
executable('image', 'image.c', dependencies: sandbox_dep)

# The host's end of the freestanding guest's loads.
executable('far-end', 'far_end.c', dependencies: base_dep)
