"""E2B's additions, with which a client saves the guest's memory by itself."""

import os
import shutil
import zlib

import pytest

from harness.arch import MIB, RAM_START, offset_of
from harness.bare import SCRATCH, pattern
from harness.memory import BALLOON, HAS_SWAP, NEEDS_UFFD, marked_pages
from harness.snapshot import PAGE, PageServer, read_range

pytestmark = pytest.mark.kvm

SIZE = 22 * MIB  # an Arm guest has its device tree in the last 2


def boot(guest, **machine):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": SIZE // MIB} | machine)
    guest.put("/balloon", BALLOON)
    return guest.boot()


def pages(address, length):
    return set(range(offset_of(address) // PAGE, offset_of(address + length) // PAGE))


def save_state(guest, snapshot):
    guest.patch("/vm", {"state": "Paused"})
    guest.put("/snapshot/create", {"snapshot_type": "Full", "snapshot_path": snapshot.state})
    return snapshot


def export(guest, numbers, path):
    """Copies those pages out of the monitor's process, over whatever the file holds."""
    [region] = guest.get("/memory/mappings")["mappings"]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.truncate(region["size"])
        for offset in (number * region["page_size"] for number in numbers):
            address = region["base_host_virt_addr"] + offset
            os.pwrite(file.fileno(), read_range(f"/proc/{guest.pid}/mem", address, PAGE), offset)


def test_routes_need_a_machine_and_dirty_pages_a_paused_one(bare, tmp_path):
    for path in "/memory", "/memory/mappings", "/memory/dirty":
        assert "before starting" in bare.request("GET", path).fault
    assert "pause" in boot(bare).request("GET", "/memory/dirty").fault
    live = {"snapshot_path": tmp_path / "state", "live": True}
    assert "mem_file_path" in bare.request("PUT", "/snapshot/create", live).fault


def test_resident_and_empty_pages_are_told_apart(bare):
    boot(bare).run("fill", SCRATCH, MIB, 1)
    bare.run("write8", SCRATCH + 2 * MIB, 0)
    memory = bare.get("/memory")
    resident, empty = marked_pages(memory["resident"]), marked_pages(memory["empty"])
    assert 2**64 - 1 in memory["resident"] or PAGE > 16384
    assert pages(SCRATCH, MIB) == (resident - empty) & pages(SCRATCH, 4 * MIB)
    assert pages(SCRATCH + 2 * MIB, PAGE) <= empty <= resident
    assert resident < pages(RAM_START, SIZE) or HAS_SWAP


def test_tracked_dirty_pages_are_exact_and_only_a_memory_file_takes_them(bare, snapshots):
    boot(bare, track_dirty_pages=True).run("fill", SCRATCH, 4 * MIB, 1)
    snapshots("base").take(bare)
    bare.run("fill", SCRATCH, PAGE, 2)
    bare.run("balloon-inflate", SCRATCH + MIB, MIB)
    save_state(bare, snapshots("a"))
    assert not snapshots("a").memory.exists()

    def dirty():
        return marked_pages(bare.get("/memory/dirty")["bitmap"]) & pages(SCRATCH, 4 * MIB)

    assert dirty() == dirty() == pages(SCRATCH, PAGE) | pages(SCRATCH + MIB, MIB)
    diff = snapshots("diff").take(bare, "Diff", resume=False)
    assert read_range(diff.memory, offset_of(SCRATCH), PAGE) == pattern(PAGE, 2) and not dirty()


def lifts_write_protection():
    return tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 10)


@NEEDS_UFFD
def test_memory_that_a_client_exports_restores_in_each_generation(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    guest.run("fill", SCRATCH, 2 * MIB, 1)
    first = save_state(guest, snapshots("first"))
    memory = guest.get("/memory")
    export(guest, marked_pages(memory["resident"]) - marked_pages(memory["empty"]), first.memory)

    clone = spawn_bare()
    options = ["--protect"] if lifts_write_protection() else []
    with PageServer(clone.directory / "uffd", first.memory, *options) as server:
        first.load(clone, mem_backend=server.backend).run("fill", SCRATCH, PAGE, 2)
        clone.run("balloon-inflate", SCRATCH + MIB, MIB)
        second = save_state(clone, snapshots("second"))
        shutil.copy(first.memory, second.memory)
        dirty = marked_pages(clone.get("/memory/dirty")["bitmap"])
        assert pages(SCRATCH + MIB, MIB) <= dirty
        export(clone, dirty - pages(SCRATCH + MIB, MIB), second.memory)

    expected = pattern(PAGE, 2) + pattern(MIB, 1)[PAGE:]
    assert second.load(spawn_bare()).crc(SCRATCH, MIB) == zlib.crc32(expected)
