"""Samples of what warm sandboxes cost their host while they run nothing."""

import contextlib
import json
import time
from pathlib import Path

from bench.process import kib_in
from bench.sandboxes import hutch, sandbox

# Enough that a page of the snapshot counts as private only if a clone has written to it.
CLONES = 8
SETTLE_S = 5
WATCH_S = 10


def processes_of(name: str) -> tuple[Path, list[Path]]:
    """The monitor's directory in /proc, and those of all of the sandbox's processes."""
    facts = json.loads(hutch("inspect", name))
    keeper = facts["keeper_pid"]
    children = Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()
    return (Path(f"/proc/{facts['monitor_pid']}"),
            [Path(f"/proc/{pid}") for pid in (keeper, *children)])


def kib_of(processes: list[Path], *keys: str) -> int:
    return sum(kib_in((process / "smaps_rollup").read_text(), key)
               for process in processes for key in keys)


def work_of(processes: list[Path]) -> tuple[int, int]:
    """The nanoseconds for which their threads have run, and how many times."""
    rows = [task.read_text().split() for it in processes for task in it.glob("task/*/schedstat")]
    return sum(int(row[0]) for row in rows), sum(int(row[2]) for row in rows)


def costs_of(names: list[str]) -> tuple[float, ...]:
    """For each: its monitor's private KiB; and its processes' Pss, µs of CPU and runs a second."""
    monitors, groups = zip(*map(processes_of, names))
    everyone = [process for group in groups for process in group]
    before = work_of(everyone)
    time.sleep(WATCH_S)
    nanoseconds, runs = (end - start for start, end in zip(before, work_of(everyone)))
    totals = (kib_of(list(monitors), "Private_Clean", "Private_Dirty"), kib_of(everyone, "Pss"),
              nanoseconds / 1000 / WATCH_S, runs / WATCH_S)
    return tuple(total / len(names) for total in totals)


def costs(directory: Path) -> tuple[float, ...]:
    with contextlib.ExitStack() as stack:
        names = [stack.enter_context(sandbox()) for _ in range(CLONES)]
        for name in names:
            hutch("exec", name, "--", "true")
        time.sleep(SETTLE_S)
        result = costs_of(names)
    return result
