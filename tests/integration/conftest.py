"""Decides where each test runs, by its markers: on this host or in the lab."""

import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.arch import OTHER_ARCH
from harness.monitor import BUILD, CHECKOUT, IN_LAB

# Its tests all run in its lab, as no other host could run its programs.
IS_CROSS_BUILD = BUILD.name in ("build-aarch64", "build-x86_64")

# A file that ./dev test names. The first pytest to run lists in it the tests that need the lab.
# After that, one in the lab runs those, and one on the host runs the others.
LAB_LIST = os.environ.get("HUTCH_LAB_LIST")


def pytest_configure():
    """Under nohup or in the background, programs under test would inherit these as ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def markers_that_cannot_run_here():
    if IN_LAB:
        return {"host"}
    markers = {"lab"}
    if subprocess.check_output([CHECKOUT / "tools/why-lab"]):
        markers.add("linux")
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        markers.add("kvm")
    return markers


def misplaced(items):
    if IS_CROSS_BUILD and not IN_LAB:
        return items
    markers = markers_that_cannot_run_here()
    return [item for item in items if any(m.name in markers for m in item.iter_markers())]


@functools.cache
def listed_tests():
    return set(Path(LAB_LIST).read_text().splitlines())


def pytest_ignore_collect(collection_path):
    """Importing a module is slow in the lab."""
    if IN_LAB and LAB_LIST and collection_path.match("test_*.py"):
        prefix = f"{collection_path.relative_to(CHECKOUT)}::"
        return not any(test.startswith(prefix) for test in listed_tests()) or None
    return None


def leave_out(config, items, marker):
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
    items[:] = [item for item in items if not item.get_closest_marker(marker)]


def take_own_share(config, items):
    if not Path(LAB_LIST).exists():
        Path(LAB_LIST).write_text("".join(f"{item.nodeid}\n" for item in misplaced(items)))
    listed = listed_tests()
    if lost := listed - {item.nodeid for item in items}:
        raise pytest.UsageError(f"these tests were not collected again: {sorted(lost)}")
    config.hook.pytest_deselected(items=[i for i in items if (i.nodeid in listed) != IN_LAB])
    items[:] = [item for item in items if (item.nodeid in listed) == IN_LAB]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    leave_out(config, items, OTHER_ARCH)
    if IS_CROSS_BUILD:
        leave_out(config, items, "host")
    if LAB_LIST:
        take_own_share(config, items)
        return
    reason = f"runs only {'outside' if IN_LAB else 'in'} the lab: use ./dev test"
    for item in misplaced(items):
        item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In continuous integration, a test that did not run has not passed."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        if not item.get_closest_marker("hardware"):
            report.outcome = "failed"
            report.longrepr = f"a skip is a failure with CI=true: {report.longrepr}"
            vars(report).pop("wasxfail", None)
