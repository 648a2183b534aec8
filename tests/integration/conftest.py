"""Decides where each test runs, by its markers: on this host or in the lab."""

import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]

# Only hutch-lab makes this directory. A variable would be too easy to set on a real host.
IN_LAB = Path("/.lab").is_dir()

# A file that ./dev test names. On the host, the tests that need the lab are listed in it instead of
# being skipped; in the lab, only those are run.
LAB_LIST = os.environ.get("HUTCH_LAB_LIST")


def markers_that_need_the_lab():
    markers = {"lab"}
    if subprocess.check_output([CHECKOUT / "tools/why-lab"]):
        markers.add("linux")
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        markers.add("kvm")
    return markers


def deselect(config, items, unwanted):
    config.hook.pytest_deselected(items=unwanted)
    items[:] = [item for item in items if item not in unwanted]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if IN_LAB:
        if LAB_LIST:
            listed = set(Path(LAB_LIST).read_text().splitlines())
            deselect(config, items, [item for item in items if item.nodeid not in listed])
        return

    markers = markers_that_need_the_lab()
    for_lab = [item for item in items if any(m.name in markers for m in item.iter_markers())]
    if LAB_LIST:
        Path(LAB_LIST).write_text("".join(f"{item.nodeid}\n" for item in for_lab))
        deselect(config, items, for_lab)
    else:
        for item in for_lab:
            item.add_marker(pytest.mark.skip(reason="needs the lab: run it with ./dev test"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In continuous integration, a test that did not run has not passed."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        if not item.get_closest_marker("hardware"):
            report.outcome = "failed"
            report.longrepr = f"a skip is a failure with CI=true: {report.longrepr}"
            vars(report).pop("wasxfail", None)
