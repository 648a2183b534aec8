"""The modules that hold shared fixtures. pytest takes this list only from the topmost conftest."""

pytest_plugins = [
    "harness.monitor",
    "harness.snapshot",
    "harness.bare",
    "harness.debian",
    "harness.fuse",
    "harness.egress",
    "harness.hutch",
    "harness.jail",
    "harness.linux",
    "harness.peers",
]
