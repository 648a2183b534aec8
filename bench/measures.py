"""What is measured. A measure is a function that takes one sample, and a row in MEASURES."""

import socket
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from bench import audit, egress, mounts, sandboxes, snapshots
from bench.monitors import (BARE, BUILD, HUTCH, QEMU_MICROVM, QEMU_STRIPPED, SCRATCH, Machine,
                            Monitor)
from bench.places import COUNTED, LAB, LAB_SLOW, NATIVE, NATIVE_SLOW, Place
from bench.process import TIMEOUT_S, BenchError, Process

MEMORY_MIB = 256
ROOTFS = BUILD / "guest/rootfs.img"

FRAME_SIZE = 1514
STREAM_SIZE = 64 << 10
TAP = "bench0"


@dataclass(frozen=True)
class Case:
    name: str
    # Takes an empty directory for its own files.
    sample: Callable[[Path], float]
    # What it runs and reads, beyond hutch's own files.
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """The most that the first case's median may be: in the unit, or as a ratio to another's."""

    limit: float
    ratio_to: str | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    unit: str
    place: Place
    cases: tuple[Case, ...]
    target: Target | None = None


def on_each(sample: Callable[[Monitor, Path], float], *monitors: Monitor) -> tuple[Case, ...]:
    return tuple(Case(it.name, partial(sample, it), it.files) for it in monitors)


def spawn_to_init(monitor: Monitor, directory: Path) -> float:
    """Init is echo, and its argument comes from a word that the kernel does not know."""
    machine = Machine(
        BUILD / "guest/vmlinux",
        "console=ttyS0 loglevel=1 reboot=t panic=-1 i8042.nokbd i8042.noaux swiotlb=noforce "
        "root=/dev/vda ro rootfstype=squashfs init=/bin/echo in-init",
        MEMORY_MIB, ROOTFS)
    with Process(monitor.command(machine, directory)) as process:
        return process.wait_for("in-init")


def send_frame() -> None:
    """The monitor has made the TAP, and left it down."""
    subprocess.run(["ip", "link", "set", TAP, "up"], check=True)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.sendto(b"\xff" * FRAME_SIZE, (TAP, 0))


def exchange_stream(server: socket.socket) -> None:
    server.settimeout(TIMEOUT_S)
    with server.accept()[0] as stream, stream.makefile("rb") as reader:
        stream.settimeout(TIMEOUT_S)
        stream.sendall(bytes(STREAM_SIZE))
        stream.shutdown(socket.SHUT_WR)
        if len(reader.read()) != STREAM_SIZE:
            raise BenchError("the guest did not echo its vsock stream")


def resident_outside_ram(process: Process) -> int:
    mappings = process.mappings()
    ram = [it for it in mappings if it.is_writable and it.size_kib == MEMORY_MIB * 1024]
    if len(ram) != 1:
        raise BenchError(f"{len(ram)} mappings have the size of the guest's RAM")
    return sum(it.resident_kib for it in mappings) - ram[0].resident_kib


def resident_memory(monitor: Monitor, directory: Path) -> float:
    """After the guest has moved data through each device, and halted."""
    script = [f"blk-read 0 0 {SCRATCH} {1 << 20}", f"net-receive {SCRATCH} {FRAME_SIZE}",
              f"net-send {SCRATCH} {FRAME_SIZE}"]
    script += ["vsock-dial 1", "halt"] if monitor.has_vsock else ["halt"]
    machine = Machine(BARE, f'bare="{"; ".join(script)}"', MEMORY_MIB, ROOTFS, TAP,
                      directory / "vsock")

    with (socket.create_server(f"{machine.vsock}_1", family=socket.AF_UNIX) as server,
          Process(monitor.command(machine, directory)) as process):
        process.wait_for("blk-read: 0\nnet-receive:")
        send_frame()
        if monitor.has_vsock:
            exchange_stream(server)
        process.wait_for("halt:\n")
        return resident_outside_ram(process)


def diffs(sample: Callable[[int, int, Path], float]) -> tuple[Case, ...]:
    return tuple(Case(f"{dirty_mib} MiB of {memory_mib}", partial(sample, memory_mib, dirty_mib))
                 for dirty_mib, memory_mib in ((16, 4096), (16, 128), (4, 4096), (64, 4096)))


def costs(sample: Callable[[int, Path], sandboxes.Cost], part: str, unit: str,
          *sizes: int) -> tuple[Case, ...]:
    def take(size: int, directory: Path) -> float:
        return float(getattr(sample(size, directory), part))

    return tuple(Case(f"{size} {unit}", partial(take, size)) for size in sizes)


def on_mount_and_disk(sample: Callable[[str, Path], float]) -> tuple[Case, ...]:
    return (Case("mount", partial(sample, mounts.MOUNT)),
            Case("own disk", partial(sample, mounts.DISK)))


MEASURES = {measure.name: measure for measure in (
    Measure("boot", "Spawn to Linux init", "ms", COUNTED,
            on_each(spawn_to_init, HUTCH, QEMU_MICROVM, QEMU_STRIPPED),
            Target(0.6, QEMU_MICROVM.name)),
    Measure("memory", "Resident memory outside guest RAM", "KiB", NATIVE,
            on_each(resident_memory, HUTCH, QEMU_STRIPPED), Target(1536)),
    Measure("restore", "Spawn to a restored guest's first reply", "ms", NATIVE,
            (Case("4096 MiB", partial(snapshots.spawn_to_reply, 4096)),
             Case("128 MiB", partial(snapshots.spawn_to_reply, 128))), Target(1.5, "128 MiB")),
    Measure("pause", "Longest wait for a guest that is being saved", "ms", NATIVE_SLOW,
            (Case("live", partial(snapshots.longest_wait, snapshots.Vm.save_live)),
             Case("full", partial(snapshots.longest_wait, snapshots.Vm.save)),
             Case("live, by pause_us", snapshots.reported_pause)), Target(1 / 20, "full")),
    Measure("diff-time", "Time to save a diff, by what is dirty", "ms", NATIVE_SLOW,
            diffs(snapshots.diff_time), Target(1.5, "16 MiB of 128")),
    Measure("diff-size", "Size of a diff, by what is dirty", "MiB", NATIVE_SLOW,
            diffs(snapshots.diff_size), Target(1.01, "16 MiB of 128")),
    Measure("clones", f"Private memory of each of {snapshots.CLONES} idle clones", "KiB",
            NATIVE_SLOW, (Case("hutch", snapshots.private_memory),), Target(512)),
    Measure("audit", f"Time for a build of {audit.PROCESSES} processes", "ms", COUNTED,
            (Case("audited", partial(audit.build_time, True)),
             Case("not audited", partial(audit.build_time, False))), Target(1.1, "not audited")),
    Measure("download", f"Time to download {egress.SIZE_MIB} MiB", "ms", LAB,
            (Case("gateway", egress.through_gateway), Case("virtio-net", egress.over_virtio_net)),
            Target(1.42, "virtio-net")),
    Measure("sandbox", "hutch, from start to exit", "ms", COUNTED,
            (Case("run, warm", partial(sandboxes.run_true, ())),
             Case("run, cold", partial(sandboxes.run_true, ("--cold",))),
             Case("exec", sandboxes.exec_true),
             Case("fork of 1", partial(sandboxes.fork_per_child, 1)),
             Case("fork of 8, each", partial(sandboxes.fork_per_child, 8))),
            Target(0.3, "run, cold")),
    Measure("ls-time", "hutch ls, for each sandbox", "µs", NATIVE_SLOW,
            costs(sandboxes.list_stopped, "microseconds_each", "sandboxes", 1000, 100),
            Target(1.2, "100 sandboxes")),
    Measure("ls-memory", "Peak memory of hutch ls", "KiB", NATIVE_SLOW,
            costs(sandboxes.list_stopped, "peak_kib", "sandboxes", 1000, 100),
            Target(1.2, "100 sandboxes")),
    Measure("cp-time", "hutch cp into a sandbox, for each MiB", "µs", LAB_SLOW,
            costs(sandboxes.copy_in, "microseconds_each", "MiB", 1024, 128),
            Target(1.5, "128 MiB")),
    Measure("cp-memory", "Peak memory of hutch cp", "KiB", LAB_SLOW,
            costs(sandboxes.copy_in, "peak_kib", "MiB", 1024, 128), Target(1.2, "128 MiB")),
    Measure("unpack", "Time to unpack Linux's headers", "ms", LAB,
            on_mount_and_disk(mounts.unpack)),
    Measure("git-status", "Time of git status among Linux's headers", "ms", LAB,
            on_mount_and_disk(mounts.git_status)),
)}
