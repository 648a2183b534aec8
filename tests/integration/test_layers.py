"""Drives with layers under a real monitor: the API, kills, snapshots, clones and hutch disk."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.bare import SCRATCH, boot_source, pattern
from harness.monitor import BUILD, CHECKOUT, wait_until
from harness.proc import children_of
from harness.snapshot import data_size

pytestmark = pytest.mark.kvm

ENGINES = pytest.mark.parametrize("engine", ["Sync", "Async"])
FIXTURES = CHECKOUT / "tests/layers"
LENGTH = 5 * 512
BASE_SEED = 1


def hutch_disk(*arguments):
    return subprocess.run([BUILD / "hutch", "disk", *arguments], capture_output=True, text=True)


def drive(base, layers=None, **fields):
    return dict(drive_id="d", is_root_device=False, path_on_host=base, layers=layers) | fields


def write(guest, sector, seed):
    guest.run("fill", SCRATCH, LENGTH, seed)
    assert guest.run("blk-write", 0, sector, SCRATCH, LENGTH) == [0]


def holds(guest, sector, seed):
    assert guest.run("blk-read", 0, sector, SCRATCH, LENGTH) == [0]
    return guest.crc(SCRATCH, LENGTH) == zlib.crc32(pattern(LENGTH, seed))


def create(guest, snapshot, top, live=True):
    if not live:
        guest.patch("/vm", {"state": "Paused"})
    body = snapshot.create_body(live=live, drives=[dict(drive_id="d", top_layer=top)])
    reply = guest.request("PUT", "/snapshot/create", body)
    guest.patch("/vm", {"state": "Resumed"})
    return reply


def override(**fields):
    return dict(drive_overrides=[dict(drive_id="d") | fields])


def layers_of(guest):
    return [Path(path) for path in guest.get("/vm/config")["drives"][0].get("layers", [])]


@pytest.fixture
def base(tmp_path):
    (path := tmp_path / "base").write_bytes(pattern(LENGTH, BASE_SEED))
    os.truncate(path, 10 << 30)
    return path


@pytest.fixture
def boot(spawn_bare, base):
    def boot(layers, guest=None, **fields):
        guest = guest or spawn_bare()
        guest.put("/machine-config", dict(vcpu_count=1, mem_size_mib=32))
        guest.put("/drives/d", drive(base, layers, **fields))
        return guest.boot()

    return boot


def test_drive_can_be_put_again_and_a_refusal_keeps_its_lock(spawn_monitor, base, tmp_path):
    monitor, other, top = spawn_monitor(), spawn_monitor(), tmp_path / "top"
    monitor.put("/drives/d", drive(base))
    assert "layers" not in monitor.get("/vm/config")["drives"][0]
    for engine in ("Async", "Sync"):
        monitor.put("/drives/d", drive(base, [top], io_engine=engine))
    assert "is not a layer" in monitor.request("PUT", "/drives/d", drive(base, [base, top])).fault
    assert layers_of(monitor) == [top]
    assert f"{top} is in use" in other.request("PUT", "/drives/d", drive(base, [top])).fault


def test_config_file_takes_layers_and_a_read_only_drive_shares_them(boot, spawn_bare, snapshots,
                                                                    base, tmp_path):
    writer = boot([tmp_path / "a"])
    write(writer, 100, 2)
    assert create(writer, snapshots("s"), tmp_path / "b").status == 200
    config = {"boot-source": boot_source("shell"),
              "drives": [drive(base, [tmp_path / "a"], is_read_only=True)]}
    (tmp_path / "config").write_text(json.dumps(config, default=str))
    reader = spawn_bare("--config-file", tmp_path / "config")
    reader.wait_for_console("shell:\n")
    assert reader.run("blk-write", 0, 100, SCRATCH, LENGTH) != [0]
    assert "is read-only" in create(reader, snapshots("r"), tmp_path / "c").fault
    clone = snapshots("r").take(reader, live=True).load(spawn_bare())
    assert holds(reader, 100, 2) and holds(clone, 100, 2)


@ENGINES
@pytest.mark.parametrize("cache", ["Unsafe", "Writeback"])
def test_flushed_data_survives_a_kill(boot, tmp_path, engine, cache):
    """This guest declines to flush, so a Writeback drive flushes each write for it."""
    for life in range(1, 4):
        guest = boot([tmp_path / "top"], io_engine=engine, cache_type=cache)
        assert holds(guest, 0, BASE_SEED)
        assert all(holds(guest, (earlier << 22) + 6, earlier) for earlier in range(1, life))
        write(guest, (life << 22) + 6, life)
        guest.send("blk-write", 0, 1000 * life, SCRATCH, 1 << 20)
        guest.process.kill()
        guest.wait()


@ENGINES
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("names", [["a"], []], ids=["layered", "raw"])
def test_clones_and_their_parent_see_only_their_own_writes(boot, spawn_bare, snapshots, base,
                                                           tmp_path, engine, live, names):
    layers, snapshot = [tmp_path / name for name in names], snapshots("s")
    parent = boot(layers, io_engine=engine, cache_type="Writeback")
    write(parent, 100, 2)
    listed = create(parent, snapshot, tmp_path / "b", live).json["drives"]
    assert listed == [dict(drive_id="d", path_on_host=str(base), layers=[*map(str, layers)])]
    assert layers_of(parent) == [*layers, tmp_path / "b"]
    write(parent, 100, 3)

    clones = [snapshot.load(spawn_bare(), **override(**listed[0], top_layer=tmp_path / name))
              for name in "xy"]
    for seed, clone in enumerate(clones, 4):
        assert holds(clone, 100, 2)
        write(clone, 100, seed)
    for seed, guest in enumerate([parent, *clones], 3):
        assert holds(guest, 100, seed) and holds(guest, 0, BASE_SEED)


def test_snapshot_loads_on_merged_or_flattened_layers_and_no_others(boot, spawn_bare, snapshots,
                                                                    base, tmp_path):
    a, b, c, d, merged, flat, top = (tmp_path / name for name in "a b c d ab flat top".split())
    parent = boot([a])
    for seed, new_top in enumerate([b, c, d], 2):
        write(parent, 100 * seed, seed)
        assert create(parent, snapshots(new_top.name), new_top).status == 200
    snapshot = snapshots("c")

    for fields, cause in [
        ({}, "drive d is frozen: give it a top_layer"),
        (override(layers=[a, b]), f"{b} is frozen"),
        (override(layers=[a], top_layer=top), f"the snapshot was not made from {a}"),
        (override(layers=[a, b, c], top_layer=top), f"the snapshot was not made from {c}"),
        (override(layers=[b], top_layer=top), "a layer is missing"),
        (override(layers=[]), "needs its layers"),
        (override(flattened=True), "flattened needs a path_on_host"),
        (dict(drive_overrides=[dict(drive_id="d")] * 2), "named twice"),
    ]:
        assert cause in snapshot.refusal(spawn_bare(), **fields)
        assert not top.exists()

    assert hutch_disk("merge", "-o", merged, a, b).returncode == 0
    assert hutch_disk("flatten", "-o", flat, base, merged).returncode == 0
    assert data_size(flat) < 1 << 20
    for fields in (override(layers=[merged], top_layer=top),
                   override(path_on_host=flat, flattened=True)):
        clone = snapshot.load(spawn_bare(), **fields)
        assert holds(clone, 200, 2) and holds(clone, 300, 3) and not holds(clone, 400, 4)


def test_unfrozen_drive_is_saved_whole_and_loads_until_it_is_written_to(boot, spawn_bare, snapshots,
                                                                        tmp_path):
    guest = boot([tmp_path / "a"], cache_type="Writeback")
    write(guest, 100, 2)
    snapshot = snapshots("s").take(guest)
    for _ in range(2):
        guest.process.kill()
        guest.wait()
        assert holds(guest := snapshot.load(spawn_bare()), 100, 2)
    write(guest, 100, 3)
    guest.process.kill()
    guest.wait()
    assert "has been written to since the snapshot" in snapshot.refusal(spawn_bare())


def test_raw_drive_can_be_moved(boot, spawn_bare, snapshots, base, tmp_path):
    snapshot = snapshots("s").take(boot(None))
    moved = base.rename(tmp_path / "moved")
    assert holds(snapshot.load(spawn_bare(), **override(path_on_host=moved)), 0, BASE_SEED)
    unknown = dict(drive_overrides=[dict(drive_id="d", path_on_host=moved), dict(drive_id="e")])
    assert "has no drive e" in snapshot.refusal(spawn_bare(), **unknown)


def test_bad_freeze_is_refused_and_changes_nothing(boot, snapshots, base, tmp_path):
    guest, snapshot, new = boot([tmp_path / "a"]), snapshots("s"), tmp_path / "new"
    files = set(tmp_path.iterdir())
    for drives, cause in [
        ([], "a clone would see later writes to drive d"),
        ([("e", new)], "there is no drive e"),
        ([("d", new), ("d", new)], "named twice"),
        ([("d", tmp_path / "a")], "is in use"),
        ([("d", base)], "is not a layer"),
        ([("d", snapshot.state)], "is a file of drive d"),
        ([("d", new / "x")], "No such file"),
    ]:
        body = snapshot.create_body(live=True,
                                    drives=[dict(drive_id=d, top_layer=top) for d, top in drives])
        assert cause in guest.request("PUT", "/snapshot/create", body).fault
    assert set(tmp_path.iterdir()) == files and layers_of(guest) == [tmp_path / "a"]
    write(guest, 100, 2)


@ENGINES
@pytest.mark.parametrize("is_raw", [False, True], ids=["layered", "raw"])
def test_failed_live_save_keeps_the_writes_made_meanwhile_and_can_be_repeated(
        boot, spawn_bare, snapshots, tmp_path, engine, is_raw):
    a, b, snapshot = tmp_path / "a", tmp_path / "b", snapshots("s")
    # The writer alone calls getppid, and stops there.
    strace = "strace -f -o /dev/null -e trace=getppid -e inject=getppid:signal=STOP".split()
    guest = spawn_bare(prefix=strace)
    boot(None if is_raw else [a], guest, io_engine=engine, cache_type="Writeback")
    write(guest, 100, 2)
    write(guest, 200, 2)

    with ThreadPoolExecutor() as pool:
        saving = pool.submit(create, guest, snapshot, b)
        writer = wait_until(lambda: children_of(*children_of(guest.pid)), "the writer")[0]
        try:
            write(guest, 200, 3)
            write(guest, 300, 4)
        finally:
            os.kill(writer, signal.SIGKILL)
        fault = saving.result().fault
    assert "killed by signal 9" in fault
    if is_raw:
        assert f"stays on its new top layer {b}" in fault and layers_of(guest) == [b]
    else:
        assert layers_of(guest) == [a] and not b.exists()

    assert create(guest, snapshot, a if is_raw else b, live=False).status == 200
    for vm in guest, snapshot.load(spawn_bare(), **override(top_layer=tmp_path / "c")):
        assert holds(vm, 100, 2) and holds(vm, 200, 3) and holds(vm, 300, 4)


def test_layer_of_each_format_version_still_opens(tmp_path):
    """On a base of 64 KiB of 0xbb, each has zeroed its second block and written into its third."""
    (base := tmp_path / "base").write_bytes(b"\xbb" * 65536)
    expected = b"\xbb" * 4096 + bytes(4096) + b"\xbb" * 512 + b"hutch".ljust(512, b".")
    layers = sorted(FIXTURES.glob("v*.layer"))
    for version, layer in enumerate(layers, 1):
        description = json.loads(hutch_disk("describe", "--json", layer).stdout)
        assert description["format_version"] == version
        assert hutch_disk("flatten", "-o", tmp_path / layer.name, base, layer).returncode == 0
        assert (tmp_path / layer.name).read_bytes() == expected.ljust(65536, b"\xbb")

    assert hutch_disk("merge", "-o", tmp_path / "new", layers[-1]).returncode == 0
    assert (tmp_path / "new").read_bytes()[:12] == layers[-1].read_bytes()[:12]


def test_merge_that_is_killed_at_any_write_leaves_its_inputs_and_can_be_repeated(tmp_path):
    layer = Path(shutil.copy(FIXTURES / "v1.layer", tmp_path))
    before = layer.read_bytes()
    for call in itertools.count(1):
        inject = f"inject=pwritev:signal=KILL:when={call}"
        if not subprocess.call(["strace", "-o", "/dev/null", "-e", inject, BUILD / "hutch", "disk",
                                "merge", "-o", layer, layer]):
            break
        assert layer.read_bytes() == before
    assert call > 2 and [*tmp_path.iterdir()] == [layer]
    assert "true" in hutch_disk("describe", layer).stdout.partition("frozen")[2]


@pytest.mark.parametrize("arguments, cause", [
    ([], "disk takes merge, flatten or describe"),
    (["merge", "a"], "--output"),
    (["flatten", "-o", "out"], "takes -o FILE BASE LAYER..."),
    (["describe", __file__], "is not a layer"),
])
def test_hutch_disk_says_what_is_wrong(arguments, cause):
    result = hutch_disk(*arguments)
    assert result.returncode == 125 and cause in result.stderr


@pytest.mark.parametrize("live", [True, False])
def test_drive_behind_a_balloon_is_frozen_into_an_empty_file_in_place(boot, spawn_bare, snapshots,
                                                                      tmp_path, live):
    guest = spawn_bare()
    guest.put("/balloon", dict(amount_mib=0, deflate_on_oom=False))
    boot([tmp_path / "a"], guest)
    (tmp_path / "b").touch()
    os.link(tmp_path / "b", tmp_path / "kept")
    assert create(guest, snapshots("s"), tmp_path / "b", live).status == 200
    assert json.loads(hutch_disk("describe", "--json", tmp_path / "a").stdout)["frozen"]
    assert (tmp_path / "kept").read_bytes().startswith(b"HUTCHLYR")
