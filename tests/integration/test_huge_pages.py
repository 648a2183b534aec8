"""RAM in huge pages, from the host's pool or transparent."""

import json
import zlib
from pathlib import Path

import pytest

from harness.arch import MIB
from harness.bare import SCRATCH, boot_source, pattern
from harness.memory import BALLOON, marked_pages, ram_mapping, resident_mib
from harness.snapshot import PageServer

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
TRANSPARENT = Path("/sys/kernel/mm/transparent_hugepage/enabled")
FILLED = 8192
FILLED_CRC = zlib.crc32(pattern(FILLED, 1))


def configure(guest, kind):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 20, "huge_pages": kind})
    guest.put("/balloon", BALLOON)
    return guest


@pytest.fixture
def pool():
    before = POOL.read_text()
    yield lambda pages: POOL.write_text(str(pages))
    POOL.write_text(before)


@pytest.fixture
def only_on_advice():
    before = TRANSPARENT.read_text().partition("[")[2].partition("]")[0]
    TRANSPARENT.write_text("madvise")
    yield
    TRANSPARENT.write_text(before)


@pytest.mark.parametrize("kind", ["2M", "Transparent"])
def test_huge_pages_need_an_even_size(monitor, kind):
    monitor.patch("/machine-config", {"huge_pages": kind})
    assert "even" in monitor.request("PATCH", "/machine-config", {"mem_size_mib": 21}).fault
    assert monitor.get("/machine-config")["huge_pages"] == kind


@pytest.mark.lab
def test_pooled_pages_are_reserved_and_restore_only_by_uffd(pool, spawn_bare, snapshots):
    pool(9)
    guest = configure(spawn_bare(), "2M")
    guest.put("/boot-source", boot_source("shell"))
    start = guest.request("PUT", "/actions", {"action_type": "InstanceStart"})
    assert "nr_hugepages" in start.fault
    pool(20)
    guest.boot().run("fill", SCRATCH, FILLED, 1)
    guest.run("write8", SCRATCH + 2 * MIB, 1)
    assert ram_mapping(guest)["KernelPageSize"] == "2048 kB"
    assert {8, 9} <= marked_pages(guest.get("/memory")["resident"])
    guest.run("balloon-report", SCRATCH + MIB, 3 * MIB)
    assert {8, 9} & marked_pages(guest.get("/memory")["resident"]) == {8}

    saved = snapshots("a")
    assert "2M" in guest.request("PUT", "/snapshot/create", saved.create_body(live=True)).fault
    assert "Uffd" in saved.take(guest, resume=False).refusal(spawn_bare())
    assert saved.load(spawn_bare(), huge_pages="None").crc(SCRATCH, FILLED) == FILLED_CRC
    clone = spawn_bare()
    with PageServer(clone.directory / "uffd", saved.memory) as server:
        assert saved.load(clone, mem_backend=server.backend).crc(SCRATCH, FILLED) == FILLED_CRC
        [region] = json.loads(server.stdout.readline())
        assert region["page_size"] == region["page_size_kib"] == 2 * MIB
        assert clone.get("/machine-config")["huge_pages"] == "2M"


@pytest.mark.lab
def test_transparent_pages_back_ram_and_can_be_saved_live(only_on_advice, spawn_bare, snapshots):
    guest = configure(spawn_bare(), "Transparent").boot()
    guest.run("fill", SCRATCH, FILLED, 1)
    assert resident_mib(guest, "AnonHugePages") >= 2
    clone = snapshots("a").take(guest, live=True).load(spawn_bare())
    assert clone.crc(SCRATCH, FILLED) == FILLED_CRC
    assert "hg" in ram_mapping(clone)["VmFlags"].split()
