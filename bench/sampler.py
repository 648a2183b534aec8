"""Usage: python -m bench.sampler MEASURE RUNS. Runs in the measure's place, and prints JSON."""

import json
import sys
import tempfile
from pathlib import Path

from bench.measures import MEASURES, Measure
from bench.monitors import Monitor
from bench.process import BenchError


def take_sample(measure: Measure, monitor: Monitor) -> float:
    with tempfile.TemporaryDirectory(prefix="hutch-bench-", dir="/tmp") as directory:
        return measure.sample(monitor, Path(directory))


def take_samples(measure: Measure, runs: int) -> dict[str, list[float]]:
    """The monitors take turns, each round led by the next. The first round only warms caches."""
    samples: dict[str, list[float]] = {monitor.name: [] for monitor in measure.monitors}
    for run in range(1 + runs):
        first = run % len(measure.monitors)
        for monitor in measure.monitors[first:] + measure.monitors[:first]:
            samples[monitor.name].append(take_sample(measure, monitor))
    return {name: values[1:] for name, values in samples.items()}


if __name__ == "__main__":
    try:
        json.dump(take_samples(MEASURES[sys.argv[1]], int(sys.argv[2])), sys.stdout)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
