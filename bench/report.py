"""From samples to figures, as a table and as JSON."""

import math
import os
import platform
import re
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.measures import Measure

JSON_VERSION = 1


@dataclass(frozen=True)
class Summary:
    median: float
    p99: float  # by nearest rank, so the largest of fewer than 100 samples
    spread: float  # the largest less the smallest, as a share of the median
    samples: list[float]


def summarize(samples: list[float]) -> Summary:
    ordered, median = sorted(samples), statistics.median(samples)
    return Summary(median, ordered[math.ceil(0.99 * len(ordered)) - 1],
                   (ordered[-1] - ordered[0]) / median, samples)


@dataclass(frozen=True)
class Result:
    measure: Measure
    summaries: dict[str, Summary]

    @property
    def first(self) -> Summary:
        return self.summaries[self.measure.cases[0].name]

    def ratio_to(self, case: str) -> float:
        return self.first.median / self.summaries[case].median

    @property
    def meets_target(self) -> bool:
        target = self.measure.target
        if not target:
            return True
        if target.ratio_to:
            return self.ratio_to(target.ratio_to) <= target.limit
        return self.first.median <= target.limit

    def as_text(self) -> str:
        measure, target = self.measure, self.measure.target
        runs = len(self.first.samples)
        lines = [f"{measure.title} ({measure.unit}; {measure.place.name}; {runs} runs)",
                 f"  {'':24}{'median':>10}{'p99':>10}{'spread':>10}{'first/this':>12}"]
        lines += [f"  {name:24}{it.median:10.1f}{it.p99:10.1f}{it.spread:10.1%}"
                  f"{self.ratio_to(name):12.3f}" for name, it in self.summaries.items()]
        if not target:
            return "\n".join(lines)
        unit = f"of {target.ratio_to}" if target.ratio_to else measure.unit
        verdict = "met" if self.meets_target else "MISSED"
        return "\n".join([*lines, f"  target: at most {target.limit:g} {unit}: {verdict}"])

    def as_json(self) -> dict[str, object]:
        measure, target = self.measure, self.measure.target
        return {
            "title": measure.title,
            "unit": measure.unit,
            "place": measure.place.name,
            "target": target and {"limit": target.limit, "ratio_to": target.ratio_to,
                                  "met": self.meets_target},
            "cases": {name: asdict(it) for name, it in self.summaries.items()},
        }


def describe_host() -> dict[str, object]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return {"cpu": model[1] if model else platform.machine(), "cpu_count": os.cpu_count(),
            "kernel": platform.release()}


def as_json(results: list[Result]) -> dict[str, object]:
    return {"version": JSON_VERSION, "host": describe_host(),
            "measures": {result.measure.name: result.as_json() for result in results}}
