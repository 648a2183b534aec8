"""
Usage: PYTHONPATH=tests/integration python3 tests/snapshots/make.py

Adds a snapshot in the current format, for every later release to load. Run it once for each new
format version, and never replace its files.

The guest is the freestanding one, with a drive named `disk`, an interface `eth0`, vsock and
entropy, and 256 bytes of pattern 1 at SCRATCH. Its CPU is then cut down to what any host of its
architecture has. For aarch64, run it under `./dev lab --arch aarch64 --`.
"""

import gzip
import struct
import tempfile
from pathlib import Path

from harness.arch import ARCH
from harness.bare import BARE_KERNEL, SCRATCH, BareGuest
from harness.snapshot import Snapshot, StateFile

# EAX, EBX, ECX and EDX, by leaf.
BASELINE_CPUID = {
    0: (1, *struct.unpack("<3I", b"GenuntelineI")),
    1: (0xF61, 0x800, 0x81200001, 0x0788A979),
    0x80000000: (0x80000008, 0, 0, 0),
    0x80000001: (0, 0, 0, 0x20100800),
    0x80000008: (0x3024, 0, 0, 0),
}
TSC, PAT, MTRR_DEFAULT = 0x10, 0x277, 0x2FF
XSAVE_HEADER = 512
KVM_CORE, KVM_SYSTEM = 0x10, 0x13


def take(directory):
    with BareGuest(prefix=["unshare", "-rn"]) as guest:
        (guest.directory / "disk").write_bytes(bytes(4096))
        (guest.directory / "kernel").symlink_to(BARE_KERNEL)
        guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 17})
        guest.put("/drives/d", {"drive_id": "d", "path_on_host": "disk", "is_root_device": False})
        guest.put("/network-interfaces/eth0",
                  {"iface_id": "eth0", "host_dev_name": "tap0", "guest_mac": "06:00:00:00:00:01"})
        guest.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
        guest.put("/entropy", {})
        guest.boot(kernel_image_path="kernel")
        guest.run("blk-read", 0, 0, SCRATCH, 512)
        guest.run("entropy", SCRATCH, 64)
        guest.run("net-send", SCRATCH, 64)
        guest.run("fill", SCRATCH, 256, 1)
        return Snapshot.named(directory, "new").take(guest)


def names_a_processor(register):
    """The ID and debug registers, and KVM's own: the caches' sizes and the firmware's state."""
    kind, op0, crn = register >> 16 & 0xFFF, register >> 14 & 3, register >> 7 & 15
    return kind != KVM_CORE and (kind != KVM_SYSTEM or (op0, crn) == (3, 0) or op0 == 2)


def make_portable_aarch64(records):
    registers = struct.iter_unpack("<3Q", records.get(*StateFile.REGISTERS))
    kept = [register for register in registers if not names_a_processor(register[0])]
    records.set(StateFile.REGISTERS, b"".join(struct.pack("<3Q", *register) for register in kept))


def make_portable_x86_64(records):
    cpuid, xsave, msrs = ((StateFile.ARCH, 2, tag) for tag in (1, 5, 9))
    records.set(cpuid, b"".join(struct.pack("<I8x4I12x", leaf, *registers)
                                for leaf, registers in BASELINE_CPUID.items()))
    records.set(xsave, bytes(records.get(*xsave)[:XSAVE_HEADER]).ljust(4096, b"\0"))
    records.set(msrs, b"".join(struct.pack("<I4xQ", index, value)
                               for index, value in struct.iter_unpack("<I4xQ", records.get(*msrs))
                               if index in (TSC, PAT, MTRR_DEFAULT)))


def main():
    with tempfile.TemporaryDirectory() as directory:
        snapshot = take(directory)
        state = StateFile(snapshot.state)
        path = Path(__file__).with_name(f"{ARCH}-v{state.version}.state")
        assert not path.exists(), f"{path} has been released"
        {"aarch64": make_portable_aarch64, "x86_64": make_portable_x86_64}[ARCH](state.records)
        state.write(path)
        memory = gzip.compress(snapshot.memory.read_bytes(), mtime=0)
        path.with_suffix(".mem.gz").write_bytes(memory)


if __name__ == "__main__":
    main()
