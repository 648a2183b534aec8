"""Where samples are taken. A place is a command that runs the sampler."""

import functools
import os
import subprocess
from dataclasses import dataclass, replace
from typing import Callable

from bench.monitors import BUILD, CHECKOUT
from bench.stopwatch import STOPWATCH


@functools.cache
def why_lab() -> str:
    """Empty on a host that can run Linux guests."""
    return subprocess.check_output([CHECKOUT / "tools/why-lab"], text=True).strip()


@dataclass(frozen=True)
class Place:
    name: str
    # Takes the files that the monitors need, and returns what goes before the sampler's command.
    prefix: Callable[[list[str]], list[str]]
    default_runs: int
    # Where a sample takes a minute, caches matter too little to spend a round on them.
    warms_up: bool = True
    # Why this host cannot measure there, if it cannot.
    obstacle: Callable[[], str] = str

    def on_this_host(self) -> "Place":
        """A lab only stands in for hardware."""
        if self.prefix is in_own_network or why_lab():
            return self
        return replace(self, name=NATIVE.name, prefix=in_own_network)


def in_own_network(files: list[str]) -> list[str]:
    """With no route out, and the right to make a TAP."""
    return ["unshare", *(("--user", "--map-root-user") if os.geteuid() else ()), "--net", "--"]


def in_counted_lab(files: list[str]) -> list[str]:
    """
    Its clock leaps while it waits for the host, so whatever is timed has to be in its RAM. It asks
    the host anew about the directory that it is started in, so that must not hold the programs.
    """
    return ["env", f"--chdir={CHECKOUT / 'bench'}", str(BUILD / "hutch-lab"), "--counted",
            *(f"--copy={file}" for file in (STOPWATCH, *files)), "--", "env", f"--chdir={CHECKOUT}"]


def in_lab(files: list[str]) -> list[str]:
    return [str(BUILD / "hutch-lab"), "--"]


def lack_of_root() -> str:
    return "a jail's device nodes take root" if os.geteuid() else ""


NATIVE = Place("native", in_own_network, default_runs=21)
NATIVE_QUICK = replace(NATIVE, default_runs=201)
NATIVE_SLOW = replace(NATIVE, default_runs=5)
AS_ROOT = replace(NATIVE_QUICK, obstacle=lack_of_root)
AS_ROOT_SLOW = replace(AS_ROOT, default_runs=11)
AS_ROOT_SLOWEST = replace(AS_ROOT, default_runs=3, warms_up=False)
ON_HARDWARE = replace(NATIVE, obstacle=why_lab)
COUNTED = Place("counted lab", in_counted_lab, default_runs=5)
LAB = Place("lab", in_lab, default_runs=5)
LAB_SLOW = replace(LAB, default_runs=1, warms_up=False)
