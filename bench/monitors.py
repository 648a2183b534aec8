"""The monitors that are compared. Each turns the same machine into its own command line."""

import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD = CHECKOUT / "build"
LINUX = BUILD / "guest/vmlinux"
ROOTFS = BUILD / "guest/rootfs.img"

# The freestanding guest, and where it keeps the data that it moves.
BARE = BUILD / "tests/bare/bare-pvh.elf"
SCRATCH = 16 << 20

# The variables that name what hutch is compared with.
PEER_VARIABLES = ("FIRECRACKER", "JAILER", "FIRECRACKER_KERNEL", "QEMU")


@dataclass(frozen=True)
class Machine:
    """One vCPU and a serial console on the standard output."""

    kernel: Path
    arguments: str
    memory_mib: int
    drive: Path | None = None
    tap: str | None = None
    vsock: Path | None = None
    drive_engine: str | None = None  # with one the drive is writable, but never under QEMU


def config_of(machine: Machine) -> str:
    """As --config-file takes it."""
    return json.dumps({
        "machine-config": {"vcpu_count": 1, "mem_size_mib": machine.memory_mib},
        "boot-source": {"kernel_image_path": machine.kernel, "boot_args": machine.arguments},
        "drives": [{"drive_id": "drive", "path_on_host": machine.drive, "is_root_device": False,
                    "is_read_only": not machine.drive_engine,
                    "io_engine": machine.drive_engine or "Sync"}] if machine.drive else [],
        "network-interfaces": [{"iface_id": "net", "host_dev_name": machine.tap}]
        if machine.tap else [],
        "vsock": machine.vsock and {"guest_cid": 3, "uds_path": machine.vsock},
    }, default=str)


def firecracker_flags(machine: Machine, directory: Path) -> list[str]:
    (directory / "config.json").write_text(config_of(machine))
    (directory / "log").touch()
    return ["--api-sock", str(directory / "api.sock"),
            "--config-file", str(directory / "config.json"), "--log-path", str(directory / "log")]


def qemu_flags(model: str, machine: Machine, directory: Path) -> list[str]:
    flags = [
        "-machine", model, "-accel", "kvm", "-cpu", "host", "-m", str(machine.memory_mib),
        "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", str(machine.kernel), "-append", machine.arguments,
        "-global", "virtio-mmio.force-legacy=false",
    ]
    if machine.drive:
        flags += ["-drive", f"id=drive,if=none,format=raw,readonly=on,file={machine.drive}",
                  "-device", "virtio-blk-device,drive=drive"]
    if machine.tap:
        flags += ["-netdev", f"tap,id=net,ifname={machine.tap},script=no,downscript=no",
                  "-device", "virtio-net-device,netdev=net"]
    return flags


@dataclass(frozen=True)
class Monitor:
    name: str
    program: str  # empty if it was not named
    # Takes an empty directory for its own files.
    flags: Callable[[Machine, Path], list[str]] = firecracker_flags
    jailer: str = ""
    has_vsock: bool = True
    data: tuple[str, ...] = ()

    @property
    def is_present(self) -> bool:
        return os.path.isfile(self.program)

    @property
    def files(self) -> tuple[str, ...]:
        """What it runs and reads, beyond hutch's own files."""
        return () if self.program.startswith(str(BUILD)) else (self.program, *self.data)

    def command(self, machine: Machine, directory: Path) -> list[str]:
        return [self.program, *self.flags(machine, directory)]


def qemu(name: str, model: str) -> Monitor:
    """Its vsock device is the host kernel's, not a part of its process."""
    return Monitor(name, os.environ.get("QEMU", "/usr/bin/qemu-system-x86_64"),
                   partial(qemu_flags, model), has_vsock=False,
                   data=("/usr/lib/x86_64-linux-gnu/qemu", "/usr/share/qemu", "/usr/share/seabios"))


HUTCH = Monitor("hutch", str(BUILD / "hutch-vmm"), jailer=str(BUILD / "hutch-jailer"))
FIRECRACKER = Monitor("Firecracker", os.environ.get("FIRECRACKER", ""),
                      jailer=os.environ.get("JAILER", ""))
QEMU_MICROVM = qemu("QEMU microvm", "microvm")
QEMU_STRIPPED = qemu("QEMU microvm, stripped",
                     "microvm,acpi=off,pic=off,pit=off,rtc=off,x-option-roms=off")
