"""Samples of starting a monitor with the freestanding guest: alone, at a rate, and in a crowd."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from bench.monitors import BARE, BUILD, FIRECRACKER, HUTCH, Machine, Monitor, config_of
from bench.process import kib_in, shared_directory
from bench.stopwatch import connect, request, running, time_of

MEMORY_MIB = 128
FIRST_LINE = "expect started: pvh\n"
FLOOR = BUILD / "bench/floor"
FLOOR_COMMAND = [str(FLOOR), str(BARE), str(MEMORY_MIB)]
JAIL_USER = "64123"

# Ending a VM is mostly waiting, so it takes several at once to keep a core busy.
LANES = 8 * len(os.sched_getaffinity(0))
STARTS_PER_LANE = 20
CROWD = 1000
CROWD_END = 50

# hutch's jailer takes Firecracker's flags, and one more that binds the program and copies nothing.
HUTCH_SHARED = replace(HUTCH, name="hutch, --share-exec-file")
JAILED_FLOOR = replace(HUTCH, name="floor, jailed", program=str(FLOOR))
JAILED = (HUTCH, HUTCH_SHARED, *([FIRECRACKER] if FIRECRACKER.jailer else []))


def first_reply(command: list[str], directory: Path) -> float:
    """The socket's path ends the command."""
    path = directory / "api.sock"
    return time_of([*command, str(path)], connect(path), request("GET", "/"))


def spawn_to_api(monitor: Monitor, directory: Path, *flags: str) -> float:
    return first_reply([monitor.program, *flags, "--api-sock"], directory)


def spawn_to_api_unfiltered(directory: Path) -> float:
    return spawn_to_api(HUTCH, directory, "--no-seccomp")


def api_floor(flags: tuple[str, ...], directory: Path) -> float:
    return first_reply([str(BUILD / "bench/api-floor"), *flags], directory)


def floor(step: str, directory: Path) -> float:
    return time_of(FLOOR_COMMAND, step)


def as_shipped(program: str) -> Path:
    """A jailer copies the whole file, and no release holds the debugging information."""
    path = shared_directory() / Path(program).name
    if not path.exists():
        subprocess.run(["strip", "-o", path, program], check=True)
    return path


def jails(monitor: Monitor, base: Path, count: int) -> list[str]:
    """Puts the guest in some jails, and returns the command that starts the one numbered {}."""
    program = as_shipped(monitor.program)
    base.mkdir(exist_ok=True)
    shutil.copy(BARE, base / "kernel")
    (base / "config").write_text(config_of(Machine(Path("kernel"), 'bare="halt"', MEMORY_MIB)))
    for number in range(count):
        root = base / program.name / f"vm{number}/root"
        root.mkdir(parents=True)
        for name in ("kernel", "config"):
            (base / name).chmod(0o444)
            (root / name).hardlink_to(base / name)
    arguments = (["kernel", str(MEMORY_MIB)] if monitor is JAILED_FLOOR else
                 ["--api-sock", "/run/api.sock", "--config-file", "config", "--level", "Error"])
    return [monitor.jailer, "--id", "vm{}", "--exec-file", str(program), "--uid", JAIL_USER,
            "--gid", JAIL_USER, "--chroot-base-dir", str(base),
            *(["--share-exec-file"] if monitor is HUTCH_SHARED else []), "--", *arguments]


def jailed_start(monitor: Monitor, directory: Path) -> float:
    return time_of(jails(monitor, directory, 1), FIRST_LINE)


def rate_of(commands: list[list[str]]) -> float:
    """A command for each lane. Each start includes the end of that VM."""
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        lanes = [stack.enter_context(running(command, [FIRST_LINE], STARTS_PER_LANE))
                 for command in commands]
        count = sum(len(list(times)) for times in lanes)
    return count / (time.monotonic() - began)


def starts_per_second(monitor: Monitor, directory: Path) -> float:
    return rate_of([jails(monitor, directory / str(it), STARTS_PER_LANE) for it in range(LANES)])


def floor_rate(directory: Path) -> float:
    return rate_of([FLOOR_COMMAND] * LANES)


def settled_free_kib() -> int:
    """The kernel gives back what earlier VMs and their files held only after some seconds."""
    os.sync()
    time.sleep(5)
    return kib_in(Path("/proc/meminfo").read_text(), "MemFree")


def crowd(monitor: Monitor, directory: Path) -> tuple[float, float]:
    """Returns how much longer the last starts take than the first, and the KiB for each VM."""
    command = jails(monitor, directory, CROWD)
    free_kib = settled_free_kib()
    with running(command, [FIRST_LINE], CROWD, keep=True) as each:
        times = list(each)
        used_kib = free_kib - settled_free_kib()
    slowing = statistics.median(times[-CROWD_END:]) / statistics.median(times[:CROWD_END])
    return slowing, used_kib / CROWD
