"""Snapshots of a guest whose memory the host has swapped out, which looks like untouched memory."""

import contextlib
import re
import zlib
from pathlib import Path

import pytest

from harness.arch import MIB
from harness.bare import SCRATCH, pattern
from harness.host import Storage, host
from harness.monitor import wait_until

pytestmark = [pytest.mark.kvm, pytest.mark.lab]

CGROUPS = Path("/sys/fs/cgroup")


@pytest.fixture
def swap(tmp_path):
    (tmp_path / "swap").write_bytes(bytes(16 * MIB))
    with Storage(tmp_path) as storage:
        device = storage.loop_device(tmp_path / "swap")
        host("/sbin/mkswap", device)
        host("/sbin/swapon", device)
        yield
        host("/sbin/swapoff", device)


@pytest.fixture
def cgroup():
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    (path := CGROUPS / "swapped").mkdir()
    yield path
    path.rmdir()
    (CGROUPS / "cgroup.subtree_control").write_text("-memory")


def swap_out(cgroup, size):
    def is_out():
        with contextlib.suppress(BlockingIOError):
            (cgroup / "memory.reclaim").write_text(str(size))
        stat = (cgroup / "memory.stat").read_text()
        cached = int(re.search(r"^swapcached (\d+)", stat, re.MULTILINE)[1])
        return int((cgroup / "memory.swap.current").read_text()) - cached >= size

    wait_until(is_out, "the guest's memory to be swapped out")


@pytest.mark.parametrize("type", ["Full", "Diff"])
def test_swapped_out_pages_are_saved(swap, cgroup, spawn_bare, snapshots, type):
    parent = spawn_bare()
    (cgroup / "cgroup.procs").write_text(str(parent.pid))
    parent.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 20})
    parent.boot().run("fill", SCRATCH, 2 * MIB, 1)
    parent.patch("/vm", {"state": "Paused"})
    swap_out(cgroup, 2 * MIB)
    clone = snapshots("s").take(parent, type, resume=False).load(spawn_bare())
    assert clone.crc(SCRATCH, 2 * MIB) == zlib.crc32(pattern(2 * MIB, 1))
