"""The benchmark's own machinery. Times are for ./dev bench to report, not for tests to assert."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bench import boots, growth, snapshots, starts
from bench.model import Case, Figure, Measure, Target
from bench.monitors import CHECKOUT, HUTCH, PEER_VARIABLES
from bench.places import NATIVE
from bench.process import BenchError, Process
from bench.publish import BRIEF_TABLE, publish
from bench.report import Result, summarize
from bench.sampler import take_samples
from bench.setting import describe_build
from bench.stopwatch import connect, request, running, time_of
from harness.egress import NEEDS_ROOT
from harness.jail import NEEDS_PRIVILEGE


def result_with(*targets):
    return Result(Figure("lap", "A <lap>", "ms", targets), "native", 0.5,
                  {"hutch": summarize([60]), "Firecracker": summarize([100])})


def test_summary_has_the_median_p99_and_spread():
    summary = summarize(list(range(201, 0, -1)))
    assert (summary.median, summary.p99, summary.spread) == (101, 199, 100 / 101)


def test_cases_take_turns_and_the_first_round_is_dropped():
    ticks = iter(range(6))
    measure = Measure(NATIVE, tuple(Case(name, lambda directory: next(ticks)) for name in "ab"),
                      Figure("ticks", "Ticks", "ticks"))
    assert take_samples(measure, 2) == {"a": [(3,), (4,)], "b": [(2,), (5,)]}


@pytest.mark.parametrize("target, verdict", [
    (Target(0.6, "Firecracker"), "met"), (Target(0.59, "Firecracker"), "MISSED"),
    (Target(60), "met"), (Target(59), "MISSED"),
    (Target(60, is_least=True), "met"), (Target(61, is_least=True), "MISSED"),
    (Target(59, otherwise=Target(60)), "met"), (Target(58, otherwise=Target(59)), "MISSED"),
    (Target(9, "absent"), "not judged"), (Target(9, "absent", otherwise=Target(60)), "met"),
])
def test_report_says_whether_the_target_is_met(target, verdict):
    result = result_with(target)
    assert result.as_text().endswith(f": {verdict}")
    assert result.misses_a_target == (verdict == "MISSED")


def test_publishing_replaces_the_rows_that_were_measured_and_no_others(tmp_path):
    (tmp_path / "docs/plots").mkdir(parents=True)
    others = "| `other`: Kept | a |\n| | b |\n\n![](plots/lap.svg)\n"
    page, readme = tmp_path / "docs/performance.md", tmp_path / "README.md"
    page.write_text(f"| Host | old |\n| `lap`: Old | a |\n| | b |\n| | c |\n{others}")
    readme.write_text("| A <lap> | old |\n")
    method = "\n| Measure | A sample is |\n| `lap` | Once round |\n"
    (brief := tmp_path / "docs/benchmarks.md").write_text(
        f"{BRIEF_TABLE}\n| `lap` | old |\n{method}")
    publish(tmp_path, {"Host": "new"}, [[result_with(Target(59)), result_with(Target(59))], []])
    assert brief.read_text() == (
        f"{BRIEF_TABLE}\n"
        "| `lap` | **60.0 (0.60)** | **60.0 (0.60)** | | 0% | Native, 1 run, load 0.5 |\n" + method)
    assert page.read_text() == (
        "| Host | new |\n"
        "| `lap`: A <lap>, ms | hutch | 60.0 | 60.0 | 0% | | At most 59 ms: **missed** "
        "| Native, 1 run, load 0.5 |\n"
        f"| | Firecracker | 100 | 100 | 0% | 0.600 | | |\n{others}")
    assert readme.read_text() == "| A <lap> | 60.0 ms | 100 ms | Native |\n"
    background, ours, theirs = ElementTree.parse(tmp_path / "docs/plots/lap.svg").findall("{*}rect")
    assert int(ours.get("width")) / int(theirs.get("width")) == 0.6


def test_monitor_that_ends_early_is_an_error_and_not_a_fast_sample():
    with Process(["echo", "last words"]) as process, pytest.raises(BenchError, match="last words"):
        process.wait_for("in-init")
    with pytest.raises(BenchError, match="last words"):
        time_of(["echo", "last words"], "expect in-init")


def test_refused_request_is_an_error_and_not_a_fast_sample(tmp_path):
    path = tmp_path / "api.sock"
    with pytest.raises(BenchError, match="HTTP/1.1 400"):
        time_of([HUTCH.program, "--api-sock", str(path)], connect(path), request("GET", "/none"))


def test_stopwatch_numbers_its_runs_and_keeps_them_until_it_ends(tmp_path):
    command = ["sh", "-c", f"echo $$ >{tmp_path}/{{}}; read it; echo got $it; exec sleep 100"]
    with running(command, ["type this\n", "expect got this"], times=2, keep=True) as times:
        assert len(list(times)) == 2
        processes = [f"/proc/{int((tmp_path / name).read_text())}" for name in "01"]
        assert all(map(os.path.exists, processes))
    assert not any(map(os.path.exists, processes))


def test_build_of_a_monitor_is_told_from_the_program_itself():
    assert describe_build(HUTCH).endswith(", static, on glibc, with a seccomp filter")


@pytest.mark.kvm
@pytest.mark.x86_64
def test_floor_runs_the_same_guest_as_the_monitors(tmp_path):
    assert starts.floor(f"{starts.FIRST_LINE}halt:\n", tmp_path) > 0


@pytest.mark.kvm
@pytest.mark.x86_64
@pytest.mark.parametrize("floor", [pytest.param(starts.JAILED_FLOOR, marks=NEEDS_PRIVILEGE)])
def test_floor_runs_it_in_a_jail_too(tmp_path, floor):
    assert starts.jailed_start(floor, tmp_path) > 0


@pytest.mark.linux
@pytest.mark.x86_64
def test_instance_start_is_timed_until_init_writes_the_boot_timer(tmp_path):
    assert boots.instance_start_to_init(HUTCH, tmp_path) > 0


def test_floor_answers_under_the_monitors_filter(tmp_path):
    assert starts.api_floor(("--filtered",), tmp_path) > 0


@pytest.mark.kvm
@pytest.mark.x86_64  # as QEMU's microvm is
def test_run_without_firecracker_samples_the_others_and_exits_by_its_verdicts(tmp_path):
    report = tmp_path / "bench.json"
    command = [sys.executable, "-m", "bench", "memory", "restore", "--runs", "1", "--json", report]
    code = subprocess.call(command, cwd=CHECKOUT, env={
        name: value for name, value in os.environ.items() if name not in PEER_VARIABLES})
    figures = json.loads(report.read_text())["figures"]
    [ours], [qemus] = (case["samples"] for case in figures["memory"]["cases"].values())
    assert 0 < figures["anonymous"]["cases"]["hutch"]["median"] < ours < qemus
    assert [target["met"] for target in figures["memory"]["targets"]] == [None, ours <= 1024]
    assert code == any(it["met"] is False for one in figures.values() for it in one["targets"])
    assert (tmp_path / "bench-plots/restore.svg").exists()


@pytest.mark.kvm
@pytest.mark.parametrize("memory_mib", [128, 4096])
def test_size_of_a_diff_follows_the_dirty_pages_and_not_the_ram(tmp_path, memory_mib):
    elapsed_ms, size_mib = snapshots.diff(memory_mib, 1, tmp_path)
    assert 1 <= size_mib < 1.25


@pytest.mark.parametrize("job", [
    pytest.param(job, id=job.name, marks=[*NEEDS_ROOT, *[pytest.mark.kvm] * job.needs_kvm])
    for job in growth.JOBS])
def test_each_job_whose_growth_is_measured_gets_done_and_has_a_cost(internet, tmp_path, job):
    time_ms, memory_kib = job.sample(2, tmp_path)
    assert time_ms > 0 and memory_kib > 0
