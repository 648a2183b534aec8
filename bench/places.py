"""Where samples are taken. A place is a command that runs the sampler."""

from dataclasses import dataclass
from typing import Callable

from bench.monitors import BUILD, CHECKOUT


@dataclass(frozen=True)
class Place:
    name: str
    # Takes the files that the monitors need, and returns what goes before the sampler's command.
    prefix: Callable[[list[str]], list[str]]
    default_runs: int
    # Where a sample takes a minute, caches matter too little to spend a round on them.
    warms_up: bool = True


def in_own_network(files: list[str]) -> list[str]:
    """With no route out, and the right to make a TAP."""
    return ["unshare", "--user", "--map-root-user", "--net", "--"]


def in_counted_lab(files: list[str]) -> list[str]:
    """
    Its clock leaps while it waits for the host, so whatever is timed has to be in its RAM. It asks
    the host anew about the directory that it is started in, so that must not hold the programs.
    """
    return ["env", f"--chdir={CHECKOUT / 'bench'}", str(BUILD / "hutch-lab"), "--counted",
            *(f"--copy={file}" for file in files), "--", "env", f"--chdir={CHECKOUT}"]


def in_lab(files: list[str]) -> list[str]:
    return [str(BUILD / "hutch-lab"), "--"]


NATIVE = Place("native", in_own_network, default_runs=21)
NATIVE_SLOW = Place("native", in_own_network, default_runs=5)
COUNTED = Place("counted lab", in_counted_lab, default_runs=5)
LAB = Place("lab", in_lab, default_runs=5)
LAB_SLOW = Place("lab", in_lab, default_runs=1, warms_up=False)
