"""Layers under Linux and ext4."""

import random

import pytest

from harness.arch import MIB
from harness.host import host
from harness.monitor import BUILD
from harness.snapshot import data_size
from harness.walkthrough import run_walkthrough

pytestmark = pytest.mark.linux

DEVICES = {"Sync": "vdb", "Async": "vdc"}


def test_file_system_is_whole_after_a_live_snapshot_a_trim_and_a_kill(boot_linux, snapshots,
                                                                      tmp_path):
    base, data = tmp_path / "base", random.Random(1).randbytes(MIB)
    host("/sbin/mkfs.ext4", "-q", base, "32M")
    layers = {engine: [tmp_path / f"{engine}{n}" for n in (1, 2)] for engine in DEVICES}
    guest = boot_linux(memory_mib=64, drives=[
        dict(drive_id=engine, path_on_host=base, layers=layers[engine][:1], io_engine=engine,
             cache_type="Writeback") for engine in DEVICES])

    def on_each(script):
        guest.check(f"set -e; cd /tmp; for d in {' '.join(DEVICES.values())}; do {script}; done")

    guest.check("cat >/tmp/data", data)
    on_each("mkdir $d; mount -t ext4 /dev/$d $d; cp data $d/old; sync $d/old; cp data $d/kept")
    snapshots("s").take(guest.monitor, live=True, drives=[
        dict(drive_id=engine, top_layer=layers[engine][1]) for engine in DEVICES])
    on_each("cp data $d/new; sync $d/new; rm $d/old $d/new; sync; fstrim $d; umount $d")
    guest.monitor.process.kill()
    guest.monitor.wait()

    for engine in DEVICES:
        image = tmp_path / f"{engine}.img"
        host(BUILD / "hutch", "disk", "flatten", "-o", image, base, *layers[engine])
        host("/sbin/e2fsck", "-fn", image)
        assert host("/sbin/debugfs", "-R", "cat kept", image, text=False) == data
        assert data_size(image) < 2 * MIB


@pytest.mark.lab
def test_curl_walkthrough_clones_into_a_jail_of_another_user():
    run_walkthrough("docs/layers.md", "Clone into a second jail")
