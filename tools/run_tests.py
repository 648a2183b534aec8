"""Runs the unit tests, the integration tests on this host, then the rest in one lab.

Arguments go to pytest, and leave the unit tests out. The last line printed is the total.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CHECKOUT = Path(__file__).resolve().parents[1]
CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")
PYTEST_SELECTED_NOTHING = 5


def at_least_one_failure(tally: Counter[str]) -> None:
    """A runner that fails must show in the total even if it blamed no test."""
    tally["failed"] = max(tally["failed"], 1)


def count_check_program(output: str, status: int) -> Counter[str]:
    tally: Counter[str] = Counter()
    for checks, failures, errors in CHECK_SUMMARY.findall(output):
        failed = int(failures) + int(errors)
        tally.update(passed=int(checks) - failed, failed=failed)
    if status != 0 or tally.total() == 0:
        at_least_one_failure(tally)
    return tally


def count_junit_report(report: Path, status: int) -> Counter[str]:
    tally: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            tally["failed"] += 1
        else:
            tally["skipped" if "skipped" in tags else "passed"] += 1
    if status not in (0, PYTEST_SELECTED_NOTHING):
        at_least_one_failure(tally)
    return tally


def run_unit_tests() -> Counter[str]:
    build = CHECKOUT / "build-asan"
    log = build / "meson-logs/testlog.json"

    if subprocess.call([CHECKOUT / "tools/build", build.name, "build.ninja"]) != 0:
        return Counter(failed=1)
    log.unlink(missing_ok=True)
    status = subprocess.call(["meson", "test", "-C", str(build), "--print-errorlogs"])

    tally: Counter[str] = Counter()
    for line in log.read_text().splitlines() if log.exists() else ():
        program = json.loads(line)
        tally += count_check_program(program["stdout"], program["returncode"])
    if status != 0:
        at_least_one_failure(tally)
    return tally


def run_pytest(prefix: list[str], report: Path, arguments: list[str]) -> Counter[str]:
    command = [*prefix, sys.executable, "-m", "pytest", f"--junit-xml={report}", *arguments]
    return count_junit_report(report, subprocess.call(command, cwd=CHECKOUT))


def run_integration_tests(arguments: list[str]) -> Counter[str]:
    # In the checkout, because the lab shares that.
    with tempfile.TemporaryDirectory(prefix="reports-", dir=CHECKOUT / "build") as directory:
        lab_list = Path(directory, "lab-list")
        lab_list.touch()
        os.environ["HUTCH_LAB_LIST"] = str(lab_list)

        tally = run_pytest([], Path(directory, "host.xml"), arguments)
        if left := len(lab_list.read_text().splitlines()):
            print(f"\nRunning {left} tests in the lab", flush=True)
            lab = [str(CHECKOUT / "build/hutch-lab"), "--"]
            tally += run_pytest(lab, Path(directory, "lab.xml"), arguments)
        return tally


def main(arguments: list[str]) -> int:
    tally: Counter[str] = Counter() if arguments else run_unit_tests()
    tally += run_integration_tests(arguments)
    print(f"{tally['passed']} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    return 1 if tally["failed"] or tally.total() == 0 else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
