"""Measures hutch beside other monitors. Exits with 1 if a measure fails or misses a target."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
from pathlib import Path

from bench.measures import MEASURES
from bench.model import Measure
from bench.monitors import BUILD, CHECKOUT, PEER_VARIABLES
from bench.plots import plot
from bench.process import BenchError
from bench.publish import publish
from bench.report import Result, as_json, summarize
from bench.setting import describe_setting


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__,
                                     epilog=f"Paths of peers: ${', $'.join(PEER_VARIABLES)}.")
    parser.add_argument("measures", nargs="*", metavar="MEASURE",
                        help=f"any of {', '.join(MEASURES)} (default: all), "
                        "or a pattern such as 'grow-*'")
    parser.add_argument("--runs", type=int, metavar="N", help="samples of each case")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE",
                        help="where to write every sample, with the plots in a directory "
                        "beside it (default: build/bench.json)")
    parser.add_argument("--publish", action="store_true",
                        help="put these figures and plots in the manual and the README")
    arguments = parser.parse_args()
    for name in arguments.measures:
        if not fnmatch.filter(MEASURES, name):
            parser.error(f"unknown measure {name}: choose from {', '.join(MEASURES)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no directory {arguments.json.parent}")
    for variable in filter(os.environ.get, PEER_VARIABLES):
        if not os.path.isfile(os.environ[variable]):
            parser.error(f"${variable}: there is no file {os.environ[variable]}")
        os.environ[variable] = os.path.abspath(os.environ[variable])
    return arguments


def run(measure: Measure, runs: int | None) -> list[Result]:
    place = measure.place.on_this_host()
    if obstacle := place.obstacle():
        print(f"bench: leaving out {measure.name}: {obstacle}", file=sys.stderr)
        return []
    print(f"bench: measuring {measure.name} ({place.name})", file=sys.stderr)
    files = sorted({os.path.abspath(file) for case in measure.cases for file in case.files})
    load = round(os.getloadavg()[0], 1)
    sampler = subprocess.run(
        [*place.prefix(files), sys.executable, "-m", "bench.sampler", measure.name,
         str(runs or place.default_runs)],
        cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if sampler.returncode != 0:
        raise BenchError(f"could not measure {measure.name}")
    cases = json.loads(sampler.stdout).items()
    return [Result(figure, place.name, load,
                   {name: summarize([it[index] for it in samples]) for name, samples in cases})
            for index, figure in enumerate(measure.figures)]


def save(path: Path, setting: dict[str, str], results: list[Result]) -> None:
    path.write_text(json.dumps(as_json(setting, results), indent=2) + "\n")
    plots = path.with_name(f"{path.stem}-plots")
    plots.mkdir(exist_ok=True)
    for result in results:
        (plots / f"{result.figure.name}.svg").write_text(plot(result))


def main() -> int:
    arguments = parse_arguments()
    setting, measured, has_failed = describe_setting(), [], False
    print(*(f"{name}: {text}" for name, text in setting.items()), sep="\n", end="\n\n", flush=True)
    names = [name for it in arguments.measures or ["*"] for name in fnmatch.filter(MEASURES, it)]
    for measure in dict.fromkeys(MEASURES[name] for name in names):
        try:
            measured.append(run(measure, arguments.runs))
            for result in measured[-1]:
                print(result.as_text(), end="\n\n", flush=True)
        except BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            has_failed = True
    results = [result for each in measured for result in each]
    save(arguments.json, setting, results)
    if arguments.publish:
        publish(CHECKOUT, setting, measured)
    return int(has_failed or any(result.misses_a_target for result in results))


if __name__ == "__main__":
    sys.exit(main())
