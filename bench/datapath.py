"""Block, net and vsock, under the loads of tests/bare/load. docs/performance.md has the method."""

import contextlib
import os
import struct
import subprocess
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

from bench.model import Figure, Measure, Target, on_each
from bench.monitors import BARE, BUILD, FIRECRACKER, HUTCH, Machine, Monitor
from bench.places import NATIVE
from bench.process import KIB, MIB, BenchError, Process

GUEST = Machine(BARE, 'bare="shell"', 128)
FAR_END = str(BUILD / "tests/peers/far-end")
FLOOR = Monitor("floor", str(BUILD / "bench/io-floor"), has_vsock=False,
                flags=lambda machine, directory: (["tap", machine.tap] if machine.tap else
                                                  ["disk", str(machine.drive)]))
TAP = "bench0"
DISK_SIZE = 64 * MIB

# As in tests/bare/load/data.h.
PAGE_SIZE = 4 * KIB
STAMP_FACTOR = 0x9E3779B97F4A7C15

# The payloads of TCP's frames. The largest is as many whole segments as an IP packet holds.
ACKNOWLEDGEMENT, SEGMENT, SEGMENTS = 12, 1460, 44 * 1460


class Outcome(NamedTuple):
    per_cpu_second: float
    per_second: float
    p99_us: float


@dataclass(frozen=True)
class Load:
    name: str
    title: str
    # Boots the guest for a number of operations in all, and checks afterwards what they left.
    setting: Callable[[Monitor, Path, int], contextlib.AbstractContextManager[Process]]
    command: str  # with a gap for the count
    count: int
    size: int


def threads_of(process: Process) -> dict[int, bool]:
    """Whether each one is a vCPU."""
    return {int(task.name): (task / "comm").read_text().startswith("fc_vcpu")
            for task in Path(f"/proc/{process.pid}/task").iterdir()}


def device_seconds(process: Process) -> float:
    """The CPU time of every thread but the vCPU, io_uring's workers included."""
    return sum(int(Path(f"/proc/{process.pid}/task/{thread}/schedstat").read_text().split()[0])
               for thread, is_vcpu in threads_of(process).items() if not is_vcpu) / 1e9


def hasten(thread: int, priority: int) -> None:
    """Otherwise the p99 on a busy host is the scheduler's time slice, whatever the monitor."""
    if len(os.sched_getaffinity(0)) > 1:
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(thread, os.SCHED_FIFO if priority else os.SCHED_OTHER,
                                  os.sched_param(priority))


def set_apart(process: Process) -> None:
    """The vCPU never sleeps, so it gets a CPU that no other thread of the sample uses."""
    first, *others = sorted(os.sched_getaffinity(0))
    for thread, is_vcpu in threads_of(process).items():
        os.sched_setaffinity(thread, others if others and not is_vcpu else [first])
        hasten(thread, 1)


@contextlib.contextmanager
def booted(monitor: Monitor, machine: Machine, directory: Path) -> Iterator[Process]:
    with Process(monitor.command(machine, directory)) as guest:
        guest.wait_for("shell:\n")
        yield guest


@contextlib.contextmanager
def far_end(*arguments: object) -> Iterator[None]:
    with Process([FAR_END, *map(str, arguments)]) as process:
        process.wait_for("ready\n")
        set_apart(process)
        yield
        process.wait_for("done\n")


def stamp(page: int) -> bytes:
    return struct.pack("<Q", (page + 1) * STAMP_FACTOR % 2**64)


@contextlib.contextmanager
def with_drive(engine: str, writes: bool, size: int, monitor: Monitor, directory: Path,
               count: int) -> Iterator[Process]:
    """
    The file is in the host's page cache, in pieces of the size that the load itself would leave.
    One that is to be written starts without stamps.
    """
    pages = range(DISK_SIZE // PAGE_SIZE)
    with (directory / "disk").open("w+b", buffering=size) as disk:
        disk.writelines((b"" if writes else stamp(page)).ljust(PAGE_SIZE, b"\0") for page in pages)
        disk.flush()
        machine = replace(GUEST, drive=directory / "disk", drive_engine=engine)
        with booted(monitor, machine, directory) as guest:
            yield guest
        stamped = sum(os.pread(disk.fileno(), 8, page * PAGE_SIZE) == stamp(page) for page in pages)
    if stamped != (min(count * size, DISK_SIZE) if writes else DISK_SIZE) // PAGE_SIZE:
        raise BenchError(f"{stamped} pages of the disk are right after {count} operations")


@contextlib.contextmanager
def with_tap(frame_size: int, answer_size: int, monitor: Monitor, directory: Path,
             count: int) -> Iterator[Process]:
    with booted(monitor, replace(GUEST, tap=TAP), directory) as guest:
        subprocess.run(["ip", "link", "set", TAP, "up"], check=True)
        with far_end("net", TAP, count, frame_size, answer_size):
            yield guest


@contextlib.contextmanager
def with_vsock(role: str, monitor: Monitor, directory: Path, count: int) -> Iterator[Process]:
    with (booted(monitor, replace(GUEST, vsock=directory / "vsock"), directory) as guest,
          far_end(role, directory / "vsock_1", count)):
        yield guest


class Answer(NamedTuple):
    host_ms: float
    # By the guest's clock.
    duration: int
    p99: int
    end: int


def ask(guest: Process, command: str) -> Answer:
    host_ms = guest.ask(command, "\n")
    words = guest.output.split()[1:]
    if len(words) != 3 or not all(map(str.isdecimal, words)):
        guest.wait_for("an answer")  # fails with the guest's last words
    return Answer(host_ms, *map(int, words))


def measure_load(load: Load, monitor: Monitor, directory: Path) -> Outcome:
    """A first, shorter run touches the memory. The two answers give the guest's clock its rate."""
    warming = load.count // 8
    with load.setting(monitor, directory, warming + load.count) as guest:
        hasten(0, 2)
        try:
            set_apart(guest)
            first = ask(guest, load.command.format(warming))
            cpu_seconds = -device_seconds(guest)
            second = ask(guest, load.command.format(load.count))
            cpu_seconds += device_seconds(guest)
            for thread in threads_of(guest):
                hasten(thread, 0)
        finally:
            hasten(0, 0)
    tick_seconds = (second.host_ms - first.host_ms) / 1e3 / (second.end - first.end)
    mib = load.count * load.size / MIB
    return Outcome(mib / cpu_seconds, mib / (second.duration * tick_seconds),
                   second.p99 * tick_seconds * 1e6)


def block_loads(engine: str, verb: str) -> Iterator[Load]:
    for name, title, count, depth, size, piece_size in (
            ("4k", "4 KiB at random, 32 deep", 1 << 15, 32, 4 * KIB, 4 * KIB),
            ("4k-single", "4 KiB at random, one at a time", 1 << 12, 1, 4 * KIB, 4 * KIB),
            ("1m", "1 MiB in sequence, in one buffer", 1 << 10, 4, MIB, MIB),
            ("1m-pages", "1 MiB in sequence, in scattered pages", 1 << 7, 4, MIB, PAGE_SIZE)):
        yield Load(f"{verb}-{name}-{engine.lower()}", f"{engine} {verb}s of {title}",
                   partial(with_drive, engine, verb == "write", size),
                   f"load-{verb} {{}} {depth} {size} {piece_size} {int(size < MIB)}", count, size)


def net_load(name: str, title: str, count: int, depth: int, *sizes: int) -> Load:
    return Load(name, title, partial(with_tap, *sizes),
                f"load-net {{}} {depth} {sizes[0]} {sizes[1]}", count, max(sizes))


LOADS = (
    *(load for engine in ("Sync", "Async") for verb in ("read", "write")
      for load in block_loads(engine, verb)),
    # No more large frames are in flight than a packet socket holds by default.
    net_load("net-send-64k", "Net, sending 63 KiB frames", 1 << 12, 6, SEGMENTS, ACKNOWLEDGEMENT),
    net_load("net-receive-64k", "Net, receiving 63 KiB frames", 1 << 12, 6, ACKNOWLEDGEMENT,
             SEGMENTS),
    net_load("net-send-mtu", "Net, sending 1,514-byte frames", 1 << 14, 64, SEGMENT,
             ACKNOWLEDGEMENT),
    net_load("net-receive-mtu", "Net, receiving 1,514-byte frames", 1 << 14, 64, ACKNOWLEDGEMENT,
             SEGMENT),
    Load("vsock-send", "vsock, sending", partial(with_vsock, "receive"), "load-vsock-send {}",
         1 << 11, 64 * KIB),
    Load("vsock-receive", "vsock, receiving", partial(with_vsock, "send"), "load-vsock-receive {}",
         1 << 11, 64 * KIB),
)

MEASURES = tuple(
    Measure(NATIVE,
            on_each(partial(measure_load, load), HUTCH, FIRECRACKER,
                    *([] if "vsock" in load.name else [FLOOR])),
            Figure(load.name, f"{load.title}, for each CPU-second", "MiB",
                   (Target(1.25, FIRECRACKER.name, is_least=True),)),
            Figure(f"{load.name}-rate", f"{load.title}, throughput", "MiB/s",
                   (Target(1, FIRECRACKER.name, is_least=True),)),
            Figure(f"{load.name}-p99", f"{load.title}, p99 latency", "µs",
                   (Target(1, FIRECRACKER.name),)))
    for load in LOADS)
