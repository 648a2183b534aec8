"""./dev fuzz: runs libFuzzer on each target, and prints what it found and reached."""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fuzz.targets import CHECKOUT, TARGETS, build

BUILD = CHECKOUT / "build-fuzz"
INPUT_TIMEOUT_S = 20
GRACE_S = 120  # libFuzzer can deadlock as it reports a time-out
COVERAGE_GOAL = 90
ROW = "{:<12} {:>8} {:>8} {:>11} {:>9} {:>7} {:>9}"


@dataclass
class Result:
    seconds: float
    cpu_seconds: float
    runs: int
    findings: list[Path]


def fuzz(name, folder, seconds):
    """Goes on from the corpus of earlier runs. It stops at its first finding."""
    for part in ("corpus", "findings"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    TARGETS[name].write_seeds(folder / "seeds")
    # What was found before is run again, and found again unless it has been fixed.
    for finding in (folder / "findings").iterdir():
        finding.rename(folder / "corpus" / finding.name)
    profile = folder / "profile.raw"
    profile.unlink(missing_ok=True)

    started = time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            ["timeout", "--foreground", "--signal=KILL", str(seconds + GRACE_S),
             BUILD / f"tests/fuzz/fuzz_{name}", f"-max_total_time={seconds}",
             f"-timeout={INPUT_TIMEOUT_S}", f"-artifact_prefix={folder}/findings/",
             f"-report_slow_units={INPUT_TIMEOUT_S}", "-print_final_stats=1", "corpus", "seeds"],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            env=os.environ | {"LLVM_PROFILE_FILE": str(profile),
                              "UBSAN_OPTIONS": "print_stacktrace=1"})
    _, status, usage = os.wait4(process.pid, 0)
    runs = re.search(rb"number_of_executed_units: (\d+)", (folder / "log").read_bytes())
    findings = sorted((folder / "findings").iterdir()) or ([folder / "log"] if status else [])
    return Result(time.monotonic() - started, usage.ru_utime + usage.ru_stime,
                  int(runs[1]) if runs else 0, findings)


def count_lines(name, folder):
    """By source file and line, how often it ran."""
    profile = folder / "profile"
    subprocess.run(["llvm-profdata", "merge", "-o", profile, folder / "profile.raw"], check=True)
    report = subprocess.check_output(["llvm-cov", "export", "-format=lcov", "-skip-functions",
                                      f"-instr-profile={profile}", f"tests/fuzz/fuzz_{name}"],
                                     cwd=BUILD, text=True)
    return {(BUILD / path).resolve(): re.findall(r"^DA:(\d+),(\d+)", record, re.M)
            for path, record in re.findall(r"^SF:(.*?)$(.*?)^end_of_record", report, re.M | re.S)}


def measure_coverage(name, folder):
    """Lists the targeted lines that never ran. Returns how many did, and how many there are."""
    counts, missed, total = count_lines(name, folder), [], 0
    for source in TARGETS[name].source_files():
        if source not in counts:
            sys.exit(f"fuzz: {name} is not linked with {source}")
        text = source.read_text().splitlines()
        total += len(counts[source])
        missed += [f"{source.relative_to(CHECKOUT)}:{line}:{text[int(line) - 1]}\n"
                   for line, count in counts[source] if count == "0"]
    (folder / "missed").write_text("".join(missed))
    return total - len(missed), total


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--jobs", type=int, default=1, help="targets at once (default: 1)")
    parser.add_argument("names", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if min(arguments.seconds, arguments.jobs) < 1:
        parser.error("--seconds and --jobs must be at least 1")
    return arguments.names or list(TARGETS), arguments.seconds, arguments.jobs


def judge(name, seconds):
    """Prints the target's row, and returns what is wrong."""
    folder = BUILD / "runs" / name
    result = fuzz(name, folder, seconds)
    lines = reached = "-"
    faults = [f"{name}: see {finding} and {folder}/log" for finding in result.findings]
    if not faults:
        covered, lines = measure_coverage(name, folder)
        reached = f"{covered / lines:.1%}"
        if 100 * covered < COVERAGE_GOAL * lines:
            faults.append(f"{name}: under {COVERAGE_GOAL}% of its lines: see {folder}/missed")
    print(ROW.format(name, f"{result.seconds:.0f}", f"{result.cpu_seconds:.0f}", f"{result.runs:,}",
                     len(result.findings), lines, reached), flush=True)
    return faults


def main():
    names, seconds, jobs = parse_arguments()
    if not build(BUILD, names):
        return 1
    print(ROW.format("Target", "Seconds", "On CPU", "Runs", "Findings", "Lines", "Reached"),
          flush=True)
    with ThreadPoolExecutor(jobs) as pool:
        faults = sum(pool.map(lambda name: judge(name, seconds), names), [])
    for fault in faults:
        print(f"fuzz: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
