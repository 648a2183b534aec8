"""
What the tests must know of the architecture that they run on, as Firecracker documents it.

A test of something that only one architecture has is marked `aarch64` or `x86_64`.
"""

import os
import platform

MIB = 1 << 20
GIB = 1 << 30

# ./dev test --arch collects on this host the tests that its lab will run.
ARCH = os.environ.get("HUTCH_ARCH") or platform.machine()
OTHER_ARCH = {"aarch64": "x86_64", "x86_64": "aarch64"}[ARCH]
ELF_MACHINES = {"aarch64": 183, "x86_64": 62}

# RAM starts at RAM_START, and goes round a hole.
RAM_START, HOLE_START, HOLE_END, BOOT_TIMER, FIRST_VIRTIO = {
    "aarch64": (2 * GIB, 256 * GIB, 512 * GIB, 0x40000000, 0x40003000),
    "x86_64": (0, 3 * GIB, 4 * GIB, 0xC0000000, 0xC0001000),
}[ARCH]


def address_of(offset):
    """Where a guest finds the byte of its RAM that a memory file has at `offset`."""
    address = RAM_START + offset
    return address if address < HOLE_START else address + HOLE_END - HOLE_START


def offset_of(address):
    return address - RAM_START - (0 if address < HOLE_START else HOLE_END - HOLE_START)
