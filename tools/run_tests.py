"""Runs every test: those that need the lab in one lab, and meanwhile the others on this host.

A cross build's tests all run in its lab. That, and arguments, which go to pytest, leave the unit
tests out. The last line printed is the total.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("HUTCH_BUILD", CHECKOUT / "build"))
IS_CROSS_BUILD = BUILD.name in ("build-aarch64", "build-x86_64")
CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")
PYTEST_SELECTED_NOTHING = 5
FOLLOW_PERIOD_S = 0.2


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


def pytest_command(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "pytest", "-p", "pytest_timeout", *arguments]


def count_tests_for_lab(directory: Path, arguments: list[str]) -> int:
    """Has conftest.py list them. Whatever is wrong with the collection, the real run reports."""
    listing = directory / "lab-list"
    os.environ["HUTCH_LAB_LIST"] = str(listing)
    subprocess.run(pytest_command("--collect-only", *arguments), capture_output=True)
    return len(listing.read_text().splitlines()) if listing.exists() else 0


def run_on_host(directory: Path, arguments: list[str]) -> Counter[str]:
    tally: Counter[str] = Counter() if arguments or IS_CROSS_BUILD else run_unit_tests()
    report = directory / "host.xml"
    status = subprocess.call(pytest_command(f"--junit-xml={report}", *arguments))
    return tally + count_junit_report(report, status)


def follow(process: subprocess.Popen[bytes], output: BinaryIO) -> None:
    """Prints what the process has written so far, and then the rest as it comes."""
    while True:
        ended = process.poll() is not None
        sys.stdout.buffer.write(output.read())
        sys.stdout.buffer.flush()
        if ended:
            return
        time.sleep(FOLLOW_PERIOD_S)


def lab_command(report: Path, arguments: list[str]) -> list[str]:
    pytest = pytest_command(f"--junit-xml={report}", *arguments)
    return ["tools/start-lab", "--log", str(BUILD / "lab.log"), "--", *pytest]


def run_everywhere(directory: Path, arguments: list[str]) -> Counter[str]:
    if not (lab_tests := count_tests_for_lab(directory, arguments)):
        return run_on_host(directory, arguments)

    report, transcript = directory / "lab.xml", directory / "lab.txt"
    command = lab_command(report, arguments)
    with transcript.open("wb") as writer, transcript.open("rb") as reader:
        lab = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)
        try:
            tally = run_on_host(directory, arguments)
            print(f"\nMeanwhile, {lab_tests} tests in the lab:", flush=True)
            follow(lab, reader)
        finally:
            lab.kill()
    if not report.exists():
        return tally + Counter(failed=lab_tests)
    return tally + count_junit_report(report, lab.returncode)


def main(arguments: list[str]) -> int:
    os.chdir(CHECKOUT)
    # Looking for plug-ins takes seconds in the lab, and those found would differ between hosts.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Collecting here then leaves the modules compiled, which spares the lab most of a minute.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # In the checkout, because the lab shares that.
    with tempfile.TemporaryDirectory(prefix="reports-", dir=BUILD) as directory:
        tally = run_everywhere(Path(directory), arguments)
    print(f"{tally['passed']} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    return 1 if tally["failed"] or tally.total() == 0 else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
