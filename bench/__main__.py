"""Measures hutch beside other monitors. Exits with 1 if a measure fails or misses its target."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench.measures import MEASURES, Measure
from bench.monitors import BUILD, CHECKOUT
from bench.report import Result, as_json, summarize


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE",
                        help=f"any of {', '.join(MEASURES)} (default: all)")
    parser.add_argument("--runs", type=int, metavar="N", help="samples of each case")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE",
                        help="where to write every sample (default: build/bench.json)")
    arguments = parser.parse_args()
    for name in arguments.measures:
        if name not in MEASURES:
            parser.error(f"unknown measure {name}: choose from {', '.join(MEASURES)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no directory {arguments.json.parent}")
    return arguments


def run(measure: Measure, runs: int) -> Result | None:
    print(f"bench: measuring {measure.name} ({measure.place.name})", file=sys.stderr)
    files = sorted({file for case in measure.cases for file in case.files})
    sampler = subprocess.run(
        [*measure.place.prefix(files), sys.executable, "-m", "bench.sampler", measure.name,
         str(runs)], cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if sampler.returncode != 0:
        print(f"bench: could not measure {measure.name}", file=sys.stderr)
        return None
    return Result(measure, {name: summarize(samples)
                            for name, samples in json.loads(sampler.stdout).items()})


def main() -> int:
    arguments = parse_arguments()
    measures = [MEASURES[name] for name in arguments.measures or MEASURES]
    results = []
    for measure in measures:
        if result := run(measure, arguments.runs or measure.place.default_runs):
            print(result.as_text(), end="\n\n", flush=True)
            results.append(result)
    arguments.json.write_text(json.dumps(as_json(results), indent=2) + "\n")
    return 0 if sum(result.meets_target for result in results) == len(measures) else 1


if __name__ == "__main__":
    sys.exit(main())
