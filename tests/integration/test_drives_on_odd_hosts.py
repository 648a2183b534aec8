"""Drives on host storage that is a block device, stalled, full, or unable to make holes."""

import contextlib
import os
from pathlib import Path

import pytest

from harness.arch import MIB
from harness.drives import ENGINES, Drive, GuestWithDrives, md5, noise
from harness.host import Storage, host
from harness.monitor import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.parametrize("engine", ENGINES)]

CONTENTS = noise(2 * MIB, "contents")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Storage(tmp_path_factory.mktemp("storage")) as storage:
        host("/sbin/mkfs.ext4", "-q", storage.directory / "image", "16M")
        ext4 = storage.mount("ext4", storage.loop_device(storage.directory / "image"))
        ramfs = storage.mount("ramfs", "-t", "ramfs", "none")

        def block_device(drive_id):
            (file := ext4 / drive_id).write_bytes(CONTENTS)
            device = storage.loop_device(file, "--sector-size", "4096")
            return Drive(device, file, dict(cache_type="Writeback"))

        def without_holes(drive_id):
            (file := ramfs / drive_id).write_bytes(CONTENTS)
            return Drive(file, file, {})

        def overcommitted(drive_id):
            file = storage.mount(drive_id, "-t", "tmpfs", "-o", "size=300k", "none") / "disk"
            file.touch()
            os.truncate(file, len(CONTENTS))
            return Drive(file, file, {})

        makers = [block_device, without_holes, overcommitted]
        with GuestWithDrives({make.__name__: make for make in makers}) as guest:
            yield guest


@contextlib.contextmanager
def frozen(mount_point):
    host("/sbin/fsfreeze", "--freeze", mount_point)
    try:
        yield
    finally:
        host("/sbin/fsfreeze", "--unfreeze", mount_point)


def test_flush_waits_for_a_stalled_disk_and_nothing_else_does(guest, engine):
    """Writes land in the host's cache of the loop device. Syncing that needs the frozen ext4."""
    drive = guest.drives["block_device", engine]
    in_flight = Path("/sys/block", drive.path.name, "inflight")
    data = noise(len(CONTENTS), engine)

    with contextlib.ExitStack() as stack:
        with frozen(drive.file.parent):
            assert guest.write(drive, data).status == 0
            flush = stack.enter_context(guest.spawn(f"sync {drive.device} && touch /run/{engine}"))
            wait_until(lambda: in_flight.read_text().split()[1] != "0", "the host to sync")

            assert guest.monitor.get("/")["state"] == "Running"
            assert guest.run("cat", data[:65536]).stdout == data[:65536]
            other = guest.drives["without_holes", engine]
            assert guest.checksum(other) == md5(other.file.read_bytes())

            assert guest.run(f"test -e /run/{engine}").status == 1
            assert md5(drive.file.read_bytes()) != md5(data)
        assert flush.wait().status == 0
    assert md5(drive.file.read_bytes()) == md5(data)


@pytest.mark.parametrize("kind", ["block_device", "without_holes"])
def test_erasing_works_where_the_host_cannot_punch_that_hole(guest, engine, kind):
    """The ranges split the block device's sectors, and ramfs has no fallocate() at all."""
    drive = guest.drives[kind, engine]
    assert guest.write(drive, CONTENTS).status == 0
    guest.check(f"blkdiscard -o 512 -l 1024 {drive.device}")
    guest.write_zeroes(drive, 512, MIB + 1024, unmap=True)
    assert guest.checksum(drive) == md5(CONTENTS[:512] + bytes(MIB + 1024) + CONTENTS[MIB + 1536:])


def test_discard_reaches_through_a_block_device(guest, engine):
    drive = guest.drives["block_device", engine]
    assert guest.write(drive, CONTENTS, "conv=fsync").status == 0
    guest.check(f"blkdiscard {drive.device}")
    assert drive.file.stat().st_blocks == 0


def test_full_host_fails_the_write_and_the_drive_recovers(guest, engine):
    drive = guest.drives["overcommitted", engine]
    assert b"Input/output error" in guest.write(drive, CONTENTS).stderr
    guest.monitor.wait_for_console(f"overcommitted_{engine}: cannot write: No space left on device")

    host("mount", "-o", "remount,size=4m", drive.file.parent)
    assert guest.write(drive, CONTENTS).status == 0
    assert md5(drive.file.read_bytes()) == md5(CONTENTS)
