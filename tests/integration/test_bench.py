"""The benchmark's own machinery. Times are for ./dev bench to report, not for tests to assert."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from bench import snapshots
from bench.measures import MEASURES, Case, Target
from bench.monitors import CHECKOUT, HUTCH, QEMU_MICROVM
from bench.process import BenchError, Process
from bench.report import Result, summarize
from bench.sampler import take_samples


def test_summary_has_the_median_p99_and_spread():
    summary = summarize(list(range(201, 0, -1)))
    assert (summary.median, summary.p99, summary.spread) == (101, 199, 200 / 101)


def test_cases_take_turns_and_the_first_round_is_dropped():
    ticks = iter(range(6))
    measure = replace(MEASURES["boot"],
                      cases=tuple(Case(name, lambda directory: next(ticks)) for name in "ab"))
    assert take_samples(measure, 2) == {"a": [3, 4], "b": [2, 5]}


@pytest.mark.parametrize("target, verdict", [
    (Target(0.6, QEMU_MICROVM.name), "met"), (Target(0.59, QEMU_MICROVM.name), "MISSED"),
    (Target(60), "met"), (Target(59), "MISSED"),
])
def test_report_says_whether_the_target_is_met(target, verdict):
    result = Result(replace(MEASURES["boot"], target=target),
                    {HUTCH.name: summarize([60]), QEMU_MICROVM.name: summarize([100])})
    assert result.as_text().endswith(verdict)


def test_measure_with_no_target_has_no_verdict():
    result = Result(MEASURES["unpack"], {"mount": summarize([60]), "own disk": summarize([2])})
    assert result.meets_target and result.as_text().endswith("30.000")


def test_monitor_that_ends_early_is_an_error_and_not_a_fast_sample():
    with Process(["echo", "last words"]) as process, pytest.raises(BenchError, match="last words"):
        process.wait_for("in-init")


@pytest.mark.kvm
@pytest.mark.x86_64  # as QEMU's microvm is
def test_run_samples_each_monitor_and_exits_by_its_verdict(tmp_path):
    report = tmp_path / "bench.json"
    command = [sys.executable, "-m", "bench", "memory", "--runs", "1", "--json", report]
    code = subprocess.call(command, cwd=CHECKOUT)
    measure = json.loads(report.read_text())["measures"]["memory"]
    [ours], [qemus] = (case["samples"] for case in measure["cases"].values())
    assert 0 < ours < qemus
    assert (measure["target"]["met"], code) == ((True, 0) if ours <= 1536 else (False, 1))


@pytest.mark.kvm
@pytest.mark.parametrize("memory_mib", [128, 4096])
def test_size_of_a_diff_follows_the_dirty_pages_and_not_the_ram(tmp_path, memory_mib):
    assert 1 <= snapshots.diff_size(memory_mib, 1, tmp_path) < 1.25
