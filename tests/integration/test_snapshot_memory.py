"""Full and diff snapshots of a freestanding guest, and what their memory files hold."""

import os
import random
import zlib

import pytest

from harness.arch import GIB, MIB, address_of, offset_of
from harness.bare import SCRATCH, pattern
from harness.proc import status_number
from harness.snapshot import PAGE, data_size, merge, read_range, same_bytes

pytestmark = pytest.mark.kvm


def boot(guest, size=128 * MIB, tracked=True):
    guest.put("/machine-config",
              {"vcpu_count": 1, "mem_size_mib": size // MIB, "track_dirty_pages": tracked})
    return guest.boot()


def holds(guest, address, length, seed):
    return guest.crc(address, length) == zlib.crc32(pattern(length, seed))


@pytest.mark.smoke
def test_restored_guest_goes_on_with_its_memory_and_configuration(spawn_bare, snapshots):
    parent = boot(spawn_bare(), tracked=False)
    parent.run("fill", SCRATCH, MIB, 1)
    clone = snapshots("a").take(parent).load(spawn_bare(), resume_vm=False)
    assert clone.get("/")["state"] == "Paused"
    assert clone.get("/vm/config") == parent.get("/vm/config")
    clone.patch("/vm", {"state": "Resumed"})
    assert holds(clone, SCRATCH, MIB, 1) and holds(parent, SCRATCH, MIB, 1)


def test_full_memory_file_has_holes_for_zeroes_and_none_for_a_gap_in_ram(spawn_bare, snapshots):
    guest = boot(spawn_bare(), 4 * GIB)
    guest.run("fill", address_of(3 * GIB + PAGE), MIB, 1)
    guest.run("write8", SCRATCH + PAGE - 1, 1)
    guest.crc(address_of(32 * MIB), 8 * MIB)
    saved = snapshots("a").take(guest)
    assert saved.memory.stat().st_size == 4 * GIB
    assert data_size(saved.memory) < 2 * MIB
    assert read_range(saved.memory, 3 * GIB + PAGE, MIB) == pattern(MIB, 1)
    assert read_range(saved.memory, offset_of(SCRATCH) + PAGE - 1, 1) == b"\1"
    assert holds(saved.load(spawn_bare()), address_of(3 * GIB + PAGE), MIB, 1)


def test_clone_maps_its_memory_lazily_and_never_writes_the_file(spawn_bare, snapshots):
    parent = boot(spawn_bare())
    parent.run("fill", SCRATCH, 32 * MIB, 1)
    saved = snapshots("a").take(parent)
    before = saved.memory.read_bytes()
    clone = saved.load(spawn_bare())
    clone.run("fill", SCRATCH, PAGE, 2)
    assert status_number(clone.pid, "VmRSS") < 16 * 1024
    assert saved.memory.read_bytes() == before


def test_full_snapshot_of_a_clone_has_the_pages_that_it_never_touched(spawn_bare, snapshots):
    parent = boot(spawn_bare())
    parent.run("fill", SCRATCH, 4 * MIB, 1)
    first = snapshots("a").take(parent)
    with first.memory.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    clone = first.load(spawn_bare())
    clone.run("fill", address_of(64 * MIB), PAGE, 2)
    second = snapshots("b").take(clone)
    assert read_range(second.memory, offset_of(SCRATCH), 4 * MIB) == pattern(4 * MIB, 1)
    assert read_range(second.memory, 64 * MIB, PAGE) == pattern(PAGE, 2)


@pytest.mark.parametrize("tracked", [True, False], ids=["tracked", "untracked"])
@pytest.mark.parametrize("restored", [False, True], ids=["booted", "restored"])
def test_diffs_merge_onto_their_base_byte_for_byte(spawn_bare, snapshots, tmp_path, tracked,
                                                   restored):
    disk = tmp_path / "disk"
    disk.write_bytes(random.Random(1).randbytes(MIB) + bytes(PAGE))
    guest = spawn_bare()
    guest.put("/drives/d", {"drive_id": "d", "path_on_host": disk, "is_root_device": False})
    boot(guest, 3 * GIB + 64 * MIB if tracked else 128 * MIB, tracked)
    high = address_of(3 * GIB if tracked else 64 * MIB)
    guest.run("fill", SCRATCH, 2 * MIB, 1)
    base = snapshots("base").take(guest)
    if restored:
        guest = base.load(spawn_bare(), track_dirty_pages=tracked)

    guest.run("fill", high + PAGE, MIB, 2)
    first = snapshots("first").take(guest, "Diff")
    assert guest.run("blk-read", 0, 0, high + 8 * MIB, MIB) == [0]
    assert guest.run("blk-read", 0, MIB // 512, SCRATCH, PAGE) == [0]
    second = snapshots("second").take(guest, "Diff", resume=False)
    full = snapshots("full").take(guest)

    merged = merge(tmp_path / "merged", base.memory, first.memory, second.memory)
    assert same_bytes(merged, full.memory)
    assert read_range(merged, offset_of(SCRATCH), PAGE) == bytes(PAGE)
    assert second.with_memory(merged).load(spawn_bare()).crc(high + 8 * MIB, MIB) == zlib.crc32(
        disk.read_bytes()[:MIB])
    if tracked:
        assert MIB < data_size(first.memory) < MIB + 64 * PAGE
        assert MIB < data_size(second.memory) < MIB + 64 * PAGE


def test_first_diff_of_a_booted_guest_is_whole_whatever_it_is_merged_into(spawn_bare, snapshots):
    for seed in (1, 2):
        guest = boot(spawn_bare())
        guest.run("fill", SCRATCH, MIB, seed)
        with snapshots("a").take(guest, "Diff").load(spawn_bare()) as clone:
            assert holds(clone, SCRATCH, MIB, seed)
        snapshots("a").take(guest, "Diff")


def test_diff_is_merged_into_a_file_of_the_right_size_and_replaces_any_other(bare, snapshots):
    boot(bare).run("fill", SCRATCH, MIB, 1)
    saved = snapshots("a").take(bare)
    inode = saved.memory.stat().st_ino
    bare.run("fill", address_of(64 * MIB), MIB, 2)
    saved.take(bare, "Diff", resume=False)
    assert saved.memory.stat().st_ino == inode
    assert same_bytes(saved.memory, snapshots("full").take(bare).memory)

    saved.memory.write_bytes(b"\xff" * 20 * MIB)
    saved.take(bare, "Diff")
    assert read_range(saved.memory, offset_of(SCRATCH), MIB) == bytes(MIB)


@pytest.mark.parametrize("type", ["Full", "Diff"])
def test_saving_over_a_memory_file_changes_no_guest_that_runs_from_it(spawn_bare, snapshots, type):
    parent = boot(spawn_bare())
    parent.run("fill", SCRATCH, 2 * MIB, 1)
    saved = snapshots("a").take(parent)
    bystander = saved.load(spawn_bare())
    saver = saved.load(spawn_bare(), track_dirty_pages=True)
    saver.run("fill", SCRATCH, MIB, 2)
    saved.take(saver, type)

    assert holds(bystander, SCRATCH, 2 * MIB, 1)
    for guest in (saver, saved.load(spawn_bare())):
        assert holds(guest, SCRATCH, MIB, 2) and holds(guest, SCRATCH + MIB, MIB, 1 + MIB // 8)


def test_memory_of_another_snapshot_is_refused(spawn_bare, snapshots, tmp_path):
    guest = boot(spawn_bare())
    base = snapshots("base").take(guest)
    first, second = (snapshots(name).take(guest, "Diff") for name in ("first", "second"))
    stranger = snapshots("stranger").take(boot(spawn_bare()))
    short = tmp_path / "short"
    short.write_bytes(bytes(MIB))

    for state, memory, cause in [
        (base, stranger.memory, "another snapshot"),
        (first, base.memory, "another snapshot"),
        (base, merge(tmp_path / "later", base.memory, first.memory), "has a later one"),
        (first, first.memory, "lacks an earlier"),
        (second, merge(tmp_path / "gap", base.memory, second.memory), "lacks an earlier"),
        (base, short, "truncated"),
        (base, tmp_path, "not a regular file"),
        (base, tmp_path / "missing", "No such file"),
    ]:
        fault = state.with_memory(memory).refusal(spawn_bare())
        assert cause in fault and str(memory) in fault
