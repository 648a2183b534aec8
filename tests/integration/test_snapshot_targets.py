"""Saves to files that something else depends on, under whatever name."""

import os
import shutil
import zlib

import pytest

from harness.arch import offset_of
from harness.bare import BARE_KERNEL, SCRATCH
from harness.snapshot import Snapshot

pytestmark = pytest.mark.kvm

RAM_MIB = 32


def boot(guest, **source):
    guest.put("/machine-config", dict(vcpu_count=1, mem_size_mib=RAM_MIB, track_dirty_pages=True))
    guest.boot(**source).run("write8", SCRATCH, 1)
    return guest


def mark_in(snapshot, spawn_bare):
    with spawn_bare() as clone:
        crc = snapshot.load(clone).crc(SCRATCH, 1)
    return next(mark for mark in range(256) if zlib.crc32(bytes([mark])) == crc)


def refusal(guest, snapshot, type, **fields):
    guest.patch("/vm", {"state": "Paused"})
    fault = guest.request("PUT", "/snapshot/create", snapshot.create_body(type, **fields)).fault
    guest.patch("/vm", {"state": "Resumed"})
    return fault


@pytest.mark.parametrize("type", ["Full", "Diff"])
def test_save_onto_a_file_of_the_machine_is_refused(spawn_bare, snapshots, tmp_path, type):
    kernel, disk, lower, top = (tmp_path / name for name in ("kernel", "disk", "lower", "top"))
    shutil.copy(BARE_KERNEL, kernel)
    disk.touch()
    os.truncate(disk, RAM_MIB << 20)
    guest = spawn_bare()
    guest.put("/drives/d", dict(drive_id="d", path_on_host=disk, layers=[lower],
                                is_root_device=False))
    boot(guest, kernel_image_path=kernel)
    freeze = dict(drives=[dict(drive_id="d", top_layer=top)])
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert "drive d" in refusal(guest, snapshots("a"), type, mem_file_path=f"{tmp_path}/./top",
                                **freeze)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files

    snapshots("a").take(guest, live=True, **freeze)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, cause in (kernel, "kernel"), (disk, "drive d"), (lower, "drive d"):
        for field in "snapshot_path", "mem_file_path":
            fault = refusal(guest, snapshots("b"), type, **{field: f"{tmp_path}/./{path.name}"})
            assert field in fault and cause in fault
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_state_is_not_saved_over_the_memory_that_takes_its_diff(spawn_bare, snapshots, tmp_path):
    guest = boot(spawn_bare())
    saved = snapshots("a").take(guest)
    assert "same file" in refusal(guest, saved, "Diff", snapshot_path=f"{tmp_path}/./a.mem")
    assert mark_in(saved, spawn_bare) == 1


def test_diff_changes_no_file_that_a_page_server_has_open(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    saved = snapshots("a").take(guest)
    guest.run("write8", SCRATCH, 2)
    with saved.memory.open("rb") as served:
        saved.take(guest, "Diff")
        assert os.pread(served.fileno(), 1, offset_of(SCRATCH)) == b"\1"
    assert mark_in(saved, spawn_bare) == 2


def test_diff_leaves_whole_a_pair_that_has_other_names(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    saved, linked = snapshots("a").take(guest), snapshots("linked")
    os.link(saved.state, linked.state)
    os.link(saved.memory, linked.memory)
    guest.run("write8", SCRATCH, 2)
    saved.take(guest, "Diff")
    assert (mark_in(linked, spawn_bare), mark_in(saved, spawn_bare)) == (1, 2)


def test_second_save_in_a_pause_does_not_pass_an_old_base_off_as_new(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    base = snapshots("base").take(guest)
    guest.run("write8", SCRATCH, 2)
    full = snapshots("full").take(guest, resume=False)
    stale = snapshots("stale").with_memory(base.memory).take(guest, "Diff", resume=False)
    assert "another snapshot" in stale.refusal(spawn_bare())
    assert mark_in(base, spawn_bare) == 1
    assert mark_in(full.take(guest, "Diff"), spawn_bare) == 2


@pytest.mark.parametrize("type", ["Full", "Diff"])
def test_bound_file_takes_one_save_and_the_next_is_refused_before_it_spoils_the_pair(
        spawn_bare, snapshots, tmp_path, type):
    outside = snapshots("outside")
    inside = Snapshot(tmp_path / "bound", outside.memory)
    outside.state.touch()
    inside.state.touch()
    bind = f'mount --bind {outside.state} {inside.state} && exec "$@"'
    guest = boot(spawn_bare(prefix=["unshare", "-rm", "sh", "-c", bind, "-"]))
    inside.take(guest)
    guest.run("write8", SCRATCH, 2)
    fault = refusal(guest, inside, type)
    assert mark_in(outside, spawn_bare) == 1
    assert "mount point" in fault

    os.truncate(outside.state, 0)
    inside.take(guest, type)
    assert mark_in(outside, spawn_bare) == 2


def test_write_protected_snapshot_is_not_replaced(spawn_bare, snapshots):
    # In a user namespace that maps nobody, even root is held to a file's mode.
    guest = boot(spawn_bare(prefix=["unshare", "-U"]))
    saved = snapshots("a").take(guest)
    saved.memory.chmod(0o444)
    guest.run("write8", SCRATCH, 2)
    assert "Permission denied" in refusal(guest, saved, "Full")
    assert mark_in(saved, spawn_bare) == 1
