"""Samples of the hutch command. Those of one measure share a store, and with it a cache."""

import contextlib
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from bench.monitors import BUILD
from bench.process import MIB, BenchError, milliseconds, noting_peak, shared_directory

SETTLE_S = 0.1


def hutch(*arguments: str | Path, home: Path | None = None, prefix: tuple[str, ...] = ()) -> str:
    done = subprocess.run([*prefix, BUILD / "hutch", *arguments], stdin=subprocess.DEVNULL, cwd="/",
                          env={"HUTCH_HOME": str(home or shared_directory()), "PATH": os.defpath},
                          capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"hutch {arguments[0]} exited with {done.returncode}: {done.stderr}")
    return done.stdout


@contextlib.contextmanager
def sandbox(*options: str) -> Iterator[str]:
    """Afterwards it is removed, and so are its children."""
    try:
        yield hutch("create", *options).strip()
    finally:
        for name in hutch("ls", "--quiet").split():
            hutch("rm", name)
        time.sleep(SETTLE_S)


def run_true(options: tuple[str, ...], directory: Path) -> float:
    """The keeper outlasts the command a little, and the next sample is not to pay for that."""
    elapsed = milliseconds(lambda: hutch("run", *options, "--", "true"))
    time.sleep(SETTLE_S)
    return elapsed


def exec_true(directory: Path) -> float:
    with sandbox() as name:
        hutch("exec", name, "--", "true")
        return milliseconds(lambda: hutch("exec", name, "--", "true"))


def fork_per_child(children: int, directory: Path) -> float:
    with sandbox() as name:
        return milliseconds(lambda: hutch("fork", name, "--count", str(children))) / children


@dataclass(frozen=True)
class Cost:
    microseconds_each: float
    peak_kib: float


def cost_of(count: int, directory: Path, *arguments: str | Path, home: Path | None = None) -> Cost:
    peak = directory / "peak"
    elapsed = milliseconds(lambda: hutch(*arguments, home=home, prefix=noting_peak(peak)))
    return Cost(1000 * elapsed / count, float(peak.read_text()))


def list_stopped(count: int, directory: Path) -> Cost:
    """Listing opens no file but these, so they need never have run."""
    record = {"version": 1, "created": "2001-02-03T04:05:06Z", "state": "stopped",
              "spec": {"image": "py", "cpus": 1, "memory_mib": 512, "disk_mib": 10240}}
    for number in range(count):
        entry = directory / f"sandboxes/box-{number}"
        entry.mkdir(parents=True)
        (entry / "record.json").write_text(json.dumps(record))
        for name in ("keeper.lock", "1-1.layer", "2-2.layer"):
            (entry / name).touch()
    return cost_of(count, directory, "ls", "--json", home=directory)


def copy_in(size_mib: int, directory: Path) -> Cost:
    source, block = directory / "source", os.urandom(MIB)
    with source.open("wb") as file:
        file.writelines([block] * size_mib)
    with sandbox() as name:
        return cost_of(size_mib, directory, "cp", source, f"{name}:/copy")
