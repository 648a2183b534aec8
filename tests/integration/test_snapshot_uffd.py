"""Restoring with memory that another process serves."""

import json
import os
import signal
import zlib

import pytest

from harness.arch import GIB, HOLE_START, MIB, address_of, offset_of
from harness.bare import BARE_KERNEL, SCRATCH, BareGuest, boot_source, pattern
from harness.jail import NEEDS_PRIVILEGE, Jail
from harness.memory import NEEDS_UFFD
from harness.monitor import VMM
from harness.snapshot import PAGE, PageServer, Snapshot, merge, read_range, same_bytes

pytestmark = [pytest.mark.kvm, NEEDS_UFFD, *NEEDS_PRIVILEGE]

FILLED = 64 * 1024


def save(guest, snapshot, size, address=SCRATCH):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": size // MIB})
    guest.boot().run("fill", address, FILLED, 1)
    return snapshot.take(guest)


@pytest.fixture
def saved(spawn_bare, snapshots):
    return save(spawn_bare(), snapshots("a"), 18 * MIB)


def test_handshake_lists_each_region_and_pages_come_from_their_offsets(spawn_bare, snapshots):
    saved = save(spawn_bare(), snapshots("a"), 4 * GIB, address=address_of(3 * GIB))
    clone = spawn_bare()
    with PageServer(clone.directory / "uffd", saved.memory) as server:
        saved.load(clone, mem_backend=server.backend)
        regions = json.loads(server.stdout.readline())
        assert all(region.pop("base_host_virt_addr") for region in regions)
        pages = {"page_size": PAGE, "page_size_kib": PAGE}
        parts = [(0, 3 * GIB), (3 * GIB, GIB)] if HOLE_START == 3 * GIB else [(0, 4 * GIB)]
        assert regions == [{"offset": offset, "size": size} | pages for offset, size in parts]
        assert clone.crc(address_of(3 * GIB), FILLED) == zlib.crc32(pattern(FILLED, 1))


def test_served_guest_can_be_saved_but_not_live(saved, bare, snapshots, tmp_path):
    with PageServer(bare.directory / "uffd", saved.memory, "--hang-up") as server:
        saved.load(bare, mem_backend=server.backend, track_dirty_pages=True)
        bare.run("fill", SCRATCH + MIB, FILLED, 2)
        live = snapshots("live").create_body(live=True)
        assert "Uffd" in bare.request("PUT", "/snapshot/create", live).fault
        diff = snapshots("diff").take(bare, "Diff", resume=False)
        full = snapshots("full").take(bare)
    assert read_range(full.memory, offset_of(SCRATCH), FILLED) == pattern(FILLED, 1)
    assert same_bytes(merge(tmp_path / "merged", saved.memory, diff.memory), full.memory)


def test_server_that_is_absent_or_has_other_memory_is_refused(saved, spawn_bare, snapshots):
    other = save(spawn_bare(), snapshots("other"), 18 * MIB)
    clone = spawn_bare()
    with PageServer(clone.directory / "uffd", other.memory) as server:
        assert "another snapshot" in saved.refusal(clone, mem_backend=server.backend)
    assert "cannot connect" in saved.refusal(spawn_bare(), mem_backend=server.backend)


def test_server_that_dies_ends_the_monitor_before_the_guest_sees_a_wrong_page(saved, bare):
    with PageServer(bare.directory / "uffd", saved.memory) as server:
        saved.load(bare, mem_backend=server.backend).run("ram")
        server.send_signal(signal.SIGSTOP)
        bare.send("crc", SCRATCH, FILLED)
        assert bare.get("/")["state"] == "Running"
    assert bare.wait() == 1
    assert "page server has died" in bare.console and "crc: " not in bare.console


def test_server_that_dies_during_the_load_ends_the_monitor(saved, bare):
    with PageServer(bare.directory / "uffd", saved.memory, "--pages=0") as server:
        with pytest.raises(AssertionError, match="expected a reply"):
            saved.load(bare, mem_backend=server.backend)
    assert bare.wait() == 1 and "page server has died" in bare.console


def start_in(jail):
    command = jail.command("--new-pid-ns", "--new-net-ns", "--die-with-parent", os.getpid())
    guest = BareGuest(command=command, socket_path=jail.root / "run/firecracker.socket")
    jail.enter_context(guest)
    jail.process()
    return guest


@pytest.mark.parametrize("backend", ["File", "Uffd"])
@pytest.mark.smoke
def test_every_kind_of_save_and_load_works_in_a_jail(backend):
    with Jail(VMM) as first, Jail(VMM) as second:
        guest = start_in(first)
        (first.root / "kernel").write_bytes(BARE_KERNEL.read_bytes())
        guest.put("/machine-config", dict(vcpu_count=1, mem_size_mib=18, track_dirty_pages=True))
        guest.boot(**boot_source("shell") | {"kernel_image_path": "kernel"})
        saved = Snapshot.named("/", "a").take(guest).take(guest, live=True)
        guest.run("fill", SCRATCH, FILLED, 1)
        saved.take(guest, "Diff").take(guest, "Diff", live=True)

        clone = start_in(second)
        for path in (saved.state, saved.memory):
            os.link(first.root / path.name, second.root / path.name)
        path = saved.memory
        if backend == "Uffd":
            path = "/uffd"
            second.enter_context(PageServer(second.root / "uffd", second.root / "a.mem"))
        saved.load(clone, mem_backend={"backend_type": backend, "backend_path": path})
        assert clone.crc(SCRATCH, FILLED) == zlib.crc32(pattern(FILLED, 1))
        saved.take(clone, "Diff")
