"""What a measure is made of."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from bench.monitors import Monitor
from bench.places import Place

# A value for each of the measure's figures.
Sample = float | tuple[float, ...]


@dataclass(frozen=True)
class Case:
    name: str
    # Takes an empty directory for its own files.
    sample: Callable[[Path], Sample]
    # What it runs and reads, beyond hutch's own files.
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """A bound on the first case's median: in the unit, or as a ratio to another case's."""

    limit: float
    ratio_to: str | None = None
    is_least: bool = False
    # Meeting this one instead is as good.
    otherwise: "Target | None" = None


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    unit: str
    targets: tuple[Target, ...] = ()


class Measure:
    """Cases that take turns in one place. The first is the one that the targets are about."""

    def __init__(self, place: Place, cases: tuple[Case, ...], *figures: Figure) -> None:
        self.place, self.cases, self.figures = place, cases, figures
        self.name = figures[0].name


def on_each(sample: Callable[[Monitor, Path], Sample], *monitors: Monitor) -> tuple[Case, ...]:
    """A case for each of the monitors that this host has."""
    return tuple(Case(it.name, partial(sample, it), it.files) for it in monitors if it.is_present)
