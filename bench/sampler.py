"""Usage: python -m bench.sampler MEASURE RUNS. Runs in the measure's place, and prints JSON."""

import json
import sys
import tempfile
from pathlib import Path

from bench.measures import MEASURES
from bench.model import Case, Measure
from bench.process import BenchError


def take_sample(case: Case) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory(prefix="hutch-bench-", dir="/tmp") as directory:
        sample = case.sample(Path(directory))
    return sample if isinstance(sample, tuple) else (sample,)


def take_samples(measure: Measure, runs: int) -> dict[str, list[tuple[float, ...]]]:
    """The cases take turns, each round led by the next. A first round may only warm caches."""
    samples: dict[str, list[tuple[float, ...]]] = {case.name: [] for case in measure.cases}
    for run in range(measure.place.warms_up + runs):
        first = run % len(measure.cases)
        for case in measure.cases[first:] + measure.cases[:first]:
            samples[case.name].append(take_sample(case))
    return {name: values[-runs:] for name, values in samples.items()}


if __name__ == "__main__":
    try:
        json.dump(take_samples(MEASURES[sys.argv[1]], int(sys.argv[2])), sys.stdout)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
