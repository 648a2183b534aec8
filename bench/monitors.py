"""The monitors that are compared. Each turns the same machine into its own command line."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD = CHECKOUT / "build"

# The freestanding guest, and where it keeps the data that it moves.
BARE = BUILD / "tests/bare/bare-pvh.elf"
SCRATCH = 16 << 20


@dataclass(frozen=True)
class Machine:
    """One vCPU and a serial console on the standard output."""

    kernel: Path
    arguments: str
    memory_mib: int
    drive: Path  # read-only
    tap: str | None = None
    vsock: Path | None = None


@dataclass(frozen=True)
class Monitor:
    name: str
    # Takes an empty directory for its own files.
    command: Callable[[Machine, Path], list[str]]
    has_vsock: bool
    # What it runs and reads, beyond hutch's own files.
    files: tuple[str, ...] = ()


def hutch_command(machine: Machine, directory: Path) -> list[str]:
    config = {
        "machine-config": {"vcpu_count": 1, "mem_size_mib": machine.memory_mib},
        "boot-source": {"kernel_image_path": machine.kernel, "boot_args": machine.arguments},
        "drives": [{"drive_id": "drive", "path_on_host": machine.drive,
                    "is_root_device": False, "is_read_only": True}],
        "network-interfaces": [{"iface_id": "net", "host_dev_name": machine.tap}]
        if machine.tap else [],
        "vsock": machine.vsock and {"guest_cid": 3, "uds_path": machine.vsock},
    }
    path = directory / "config.json"
    path.write_text(json.dumps(config, default=str))
    return [str(BUILD / "hutch-vmm"), "--api-sock", str(directory / "api.sock"),
            "--config-file", str(path), "--log-path", str(directory / "log")]


QEMU = "/usr/bin/qemu-system-x86_64"
QEMU_FILES = (QEMU, "/usr/lib/x86_64-linux-gnu/qemu", "/usr/share/qemu", "/usr/share/seabios")


def qemu_command(model: str, machine: Machine, directory: Path) -> list[str]:
    command = [
        QEMU, "-machine", model, "-accel", "kvm", "-cpu", "host", "-m", str(machine.memory_mib),
        "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", str(machine.kernel), "-append", machine.arguments,
        "-global", "virtio-mmio.force-legacy=false",
        "-drive", f"id=drive,if=none,format=raw,readonly=on,file={machine.drive}",
        "-device", "virtio-blk-device,drive=drive",
    ]
    if machine.tap:
        command += ["-netdev", f"tap,id=net,ifname={machine.tap},script=no,downscript=no",
                    "-device", "virtio-net-device,netdev=net"]
    return command


HUTCH = Monitor("hutch", hutch_command, has_vsock=True)

# QEMU's own vsock device is the host kernel's, not a part of its process.
QEMU_MICROVM = Monitor("QEMU microvm", partial(qemu_command, "microvm"), False, QEMU_FILES)
QEMU_STRIPPED = Monitor(
    "QEMU microvm, stripped",
    partial(qemu_command, "microvm,acpi=off,pic=off,pit=off,rtc=off,x-option-roms=off"),
    False, QEMU_FILES)
