"""From samples to figures and verdicts, as a table and as JSON."""

import math
import statistics
from dataclasses import asdict, dataclass

from bench.model import Figure, Target

JSON_VERSION = 2

VERDICTS = {True: "met", False: "MISSED", None: "not judged"}


@dataclass(frozen=True)
class Summary:
    median: float
    p99: float  # by nearest rank, so the largest of fewer than 100 samples
    spread: float  # between the quartiles, as a share of the median
    samples: list[float]


def summarize(samples: list[float]) -> Summary:
    ordered, median = sorted(samples), statistics.median(samples)
    low, high, p99 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.25, 0.75, 0.99))
    return Summary(median, p99, (high - low) / median if median else 0, samples)


def number(value: float) -> str:
    """With three significant digits, or all those before the point."""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(places, 0)}f}"


@dataclass(frozen=True)
class Result:
    figure: Figure
    place: str
    load: float  # the host's load average, just before
    summaries: dict[str, Summary]

    @property
    def first(self) -> Summary:
        return next(iter(self.summaries.values()))

    @property
    def conditions(self) -> str:
        runs = len(self.first.samples)
        return f"{self.place}, {runs} run{'s' * (runs > 1)}, load {self.load:.1f}"

    def ratio_to(self, case: str) -> float:
        median = self.summaries[case].median
        return self.first.median / median if median else math.inf

    def meets(self, target: Target) -> bool | None:
        """None if that depends on a peer that was absent."""
        if target.otherwise and self.meets(target.otherwise):
            return True
        if target.ratio_to and target.ratio_to not in self.summaries:
            return None
        value = self.ratio_to(target.ratio_to) if target.ratio_to else self.first.median
        return value >= target.limit if target.is_least else value <= target.limit

    @property
    def misses_a_target(self) -> bool:
        return any(self.meets(target) is False for target in self.figure.targets)

    def describe(self, target: Target) -> str:
        unit = f"of {target.ratio_to}" if target.ratio_to else self.figure.unit
        text = f"at {'least' if target.is_least else 'most'} {target.limit:,g} {unit}"
        return f"{text}, or {self.describe(target.otherwise)}" if target.otherwise else text

    def as_text(self) -> str:
        lines = [f"{self.figure.title} ({self.figure.unit}; {self.conditions})",
                 f"  {'':26}{'median':>10}{'p99':>10}{'spread':>10}{'first/this':>12}"]
        lines += [f"  {name:26}{number(it.median):>10}{number(it.p99):>10}{it.spread:10.1%}"
                  f"{self.ratio_to(name):12.3f}" for name, it in self.summaries.items()]
        lines += [f"  target: {self.describe(target)}: {VERDICTS[self.meets(target)]}"
                  for target in self.figure.targets]
        return "\n".join(lines)

    def as_json(self) -> dict[str, object]:
        return {
            "title": self.figure.title,
            "unit": self.figure.unit,
            "place": self.place,
            "load": self.load,
            "targets": [{**asdict(it), "met": self.meets(it)} for it in self.figure.targets],
            "cases": {name: asdict(it) for name, it in self.summaries.items()},
        }


def as_json(setting: dict[str, str], results: list[Result]) -> dict[str, object]:
    return {"version": JSON_VERSION, "setting": setting,
            "figures": {result.figure.name: result.as_json() for result in results}}
