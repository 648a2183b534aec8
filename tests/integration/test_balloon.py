"""The balloon: its routes, and that memory really goes back to the host."""

import contextlib
import json
import zlib

import pytest

from harness.arch import FIRST_VIRTIO, MIB, offset_of
from harness.bare import SCRATCH, boot_source, pattern
from harness.memory import BALLOON, HAS_SWAP, NEEDS_UFFD, resident_mib
from harness.metrics import Metrics
from harness.monitor import wait_until
from harness.snapshot import PageServer, data_size, merge, read_range, same_bytes

pytestmark = pytest.mark.kvm

FREED_MIB = 4
FREED = FREED_MIB * MIB
KEPT = 4096
BACKENDS = ["File", pytest.param("Uffd", marks=NEEDS_UFFD)]


def boot(guest, **machine):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 22} | machine)
    guest.put("/entropy", {})
    guest.put("/balloon", BALLOON)
    guest.boot().run("balloon")
    guest.run("fill", SCRATCH, FREED + KEPT, 1)
    return guest


@contextlib.contextmanager
def restored(saved, clone, backend, **fields):
    if backend == "File":
        yield saved.load(clone, **fields)
        return
    with PageServer(clone.directory / "uffd", saved.memory) as server:
        yield saved.load(clone, mem_backend=server.backend, **fields)


def assert_frees(guest, command):
    before, kept = resident_mib(guest), guest.crc(SCRATCH + FREED, KEPT)
    guest.run(command, SCRATCH, FREED)
    assert before - resident_mib(guest) > FREED_MIB - 1
    assert guest.crc(SCRATCH + FREED, KEPT) == kept


def test_balloon_must_exist_and_fit_the_machine(monitor):
    assert "No balloon" in monitor.request("GET", "/balloon").fault
    assert "amount_mib" in monitor.request("PUT", "/balloon", BALLOON | {"amount_mib": 129}).fault
    monitor.put("/balloon", {"amount_mib": 128, "deflate_on_oom": False})
    assert "balloon" in monitor.request("PATCH", "/machine-config", {"mem_size_mib": 127}).fault
    assert monitor.get("/balloon") == monitor.get("/vm/config")["balloon"] == {
        "amount_mib": 128, "deflate_on_oom": False, "stats_polling_interval_s": 0,
        "free_page_hinting": False, "free_page_reporting": False}
    assert "before starting" in monitor.request("GET", "/balloon/statistics").fault
    assert "Invalid request" in monitor.request("GET", "/balloon/hinting").fault


def test_balloon_without_a_driver_or_a_feature_refuses_by_cause(spawn_bare, tmp_path):
    balloon = {"amount_mib": 1, "deflate_on_oom": False}
    config = {"boot-source": boot_source("shell"), "drives": [], "balloon": balloon}
    (tmp_path / "config").write_text(json.dumps(config))
    guest = spawn_bare("--config-file", tmp_path / "config")
    for method, path, body, cause in [
        ("PATCH", "", {"amount_mib": 2}, "driver"),
        ("PATCH", "/statistics", {"stats_polling_interval_s": 1}, "on or off"),
        ("GET", "/statistics", None, "no statistics"),
        ("PATCH", "/hinting/start", None, "not enabled"),
        ("PATCH", "/hinting/stop", None, "not enabled"),
        ("GET", "/hinting/status", None, "not enabled"),
    ]:
        assert cause in guest.request(method, f"/balloon{path}", body).fault
    assert guest.get("/balloon").items() >= balloon.items()


@pytest.mark.smoke
def test_sizes_and_statistics_reach_the_other_side_and_survive_a_snapshot(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    assert guest.run("read32", FIRST_VIRTIO + 8) == [5], "the balloon is the first device"
    assert "mem_size_mib" in guest.request("PATCH", "/balloon", {"amount_mib": 23}).fault
    guest.patch("/balloon", {"amount_mib": 5})
    guest.run("balloon-inflate", SCRATCH, FREED)
    guest.run("balloon-stat", 15, 2**64 - 1)
    guest.patch("/balloon/statistics", {"stats_polling_interval_s": 9})
    clone = snapshots("a").take(guest).load(spawn_bare())
    for machine in guest, clone:
        assert machine.run("balloon") == [1280, 1024]
        assert machine.get("/balloon") == BALLOON | {"amount_mib": 5, "stats_polling_interval_s": 9}
        assert machine.get("/balloon/statistics") == {
            "target_pages": 1280, "actual_pages": 1024, "target_mib": 5, "actual_mib": 4,
            "direct_reclaim": 2**64 - 1}


def test_hinting_frees_memory_and_ends_as_it_was_asked_to(bare):
    boot(bare)
    assert bare.get("/balloon/hinting/status") == {"host_cmd": 0, "guest_cmd": None}
    bare.patch("/balloon/hinting/start", None)
    assert_frees(bare, "balloon-hint")
    assert bare.get("/balloon/hinting/status") == {"host_cmd": 1, "guest_cmd": 0}
    for run, ends in [(3, [("/balloon/hinting/stop", None)]),
                      (4, [("/vm", {"state": "Paused"}), ("/vm", {"state": "Resumed"})])]:
        bare.patch("/balloon/hinting/start", {"acknowledge_on_stop": False})
        bare.run("balloon-hint", SCRATCH, FREED)
        assert bare.get("/balloon/hinting/status") == {"host_cmd": run, "guest_cmd": 0}
        for path, body in ends:
            bare.patch(path, body)
        assert bare.get("/balloon/hinting/status")["host_cmd"] == 1


def test_metrics_count_requests_and_freed_bytes(bare):
    metrics = Metrics(bare)
    boot(bare).run("balloon-inflate", SCRATCH, 2 * MIB)
    bare.run("balloon-report", SCRATCH, FREED)
    counts = metrics.flush()["balloon"]
    assert {key: count for key, count in counts.items() if count} == {
        "inflate_count": 2, "free_page_report_count": 1, "free_page_report_freed": FREED}


@pytest.mark.parametrize("backend", BACKENDS)
def test_freed_memory_leaves_the_resident_set_also_after_a_restore(spawn_bare, snapshots, backend):
    guest = boot(spawn_bare())
    saved = snapshots("a").take(guest)
    assert_frees(guest, "balloon-inflate")
    with restored(saved, spawn_bare(), backend) as clone:
        for command in "balloon-inflate", "balloon-report":
            clone.run("fill", SCRATCH, FREED, 2)
            assert_frees(clone, command)
        clone.run("fill", SCRATCH, KEPT, 3)
        assert clone.crc(SCRATCH, KEPT) == zlib.crc32(pattern(KEPT, 3))
    assert read_range(saved.memory, offset_of(SCRATCH), KEPT) == pattern(KEPT, 1)


@pytest.mark.parametrize("tracked", [False, True])
def test_diff_holds_the_pages_that_were_freed(bare, snapshots, tmp_path, tracked):
    base = snapshots("base").take(boot(bare, track_dirty_pages=tracked))
    bare.run("balloon-inflate", SCRATCH, FREED)
    bare.run("fill", SCRATCH + MIB, KEPT, 2)
    diff = snapshots("diff").take(bare, "Diff", resume=False)
    full = snapshots("full").take(bare)
    assert same_bytes(merge(tmp_path / "merged", base.memory, diff.memory), full.memory)
    kept = read_range(full.memory, offset_of(SCRATCH) + MIB, 2 * KEPT)
    assert kept == pattern(KEPT, 2) + bytes(KEPT)
    assert data_size(full.memory) < data_size(base.memory) - FREED + MIB


@pytest.mark.parametrize("backend", BACKENDS)
def test_snapshots_of_a_restored_guest_hold_what_it_sees_in_freed_pages(
        spawn_bare, snapshots, tmp_path, backend):
    base = snapshots("base").take(boot(spawn_bare()))
    with restored(base, spawn_bare(), backend) as clone:
        clone.run("fill", SCRATCH, FREED, 2)
        middle = snapshots("middle").take(clone, "Diff")
        clone.run("balloon-inflate", SCRATCH, FREED)
        diff = snapshots("diff").take(clone, "Diff", resume=False)
        full = snapshots("full").take(clone)
        assert resident_mib(clone, "Anonymous") <= 22 - FREED_MIB or HAS_SWAP
        in_file = read_range(full.memory, offset_of(SCRATCH), FREED)
        assert clone.crc(SCRATCH, FREED) == zlib.crc32(in_file)
    merged = merge(tmp_path / "merged", base.memory, middle.memory, diff.memory)
    assert same_bytes(merged, full.memory)


@pytest.mark.linux
def test_linux_inflates_reports_hints_and_deflates_when_out_of_memory(boot_linux):
    # Linux reports nothing until 32 blocks are free, and by default a block is 4 MiB.
    guest = boot_linux(configure=lambda monitor: monitor.put("/balloon", BALLOON),
                       boot_args="page_reporting.page_reporting_order=5")
    monitor = guest.monitor

    def stats():
        return monitor.get("/balloon/statistics")

    guest.check("mkdir -p /tmp/m && mount -t tmpfs -o size=100m m /tmp/m")
    use = "dd if=/dev/zero of=/tmp/m/used bs=1M count=48"
    guest.check(use)
    used = resident_mib(monitor)
    guest.check("rm /tmp/m/used")
    wait_until(lambda: resident_mib(monitor) < used - 16, "free pages to be reported")

    monitor.patch("/balloon/hinting/start", None)
    wait_until(lambda: monitor.get("/balloon/hinting/status") == {"host_cmd": 1, "guest_cmd": 0},
               "the run of hinting to end")

    monitor.patch("/balloon", {"amount_mib": 72})
    wait_until(lambda: stats()["actual_mib"] == 72, "the balloon to inflate")
    assert resident_mib(monitor) <= 128 - 72
    wait_until(lambda: stats().get("free_memory", 1 << 40) < 48 * MIB, "new statistics")
    guest.check(use)
    assert stats()["actual_mib"] < 72

    monitor.patch("/balloon", {"amount_mib": 0})
    wait_until(lambda: stats()["actual_pages"] == 0, "the balloon to deflate")
