"""Drives on plain files, under Linux's own driver. One guest serves every test."""

import pytest

from harness.arch import MIB
from harness.drives import ENGINES, Drive, GuestWithDrives, md5, noise
from harness.host import host

pytestmark = [pytest.mark.linux, pytest.mark.parametrize("engine", ENGINES)]

RAW = noise(2 * MIB, "raw")
READ_ONLY = noise(MIB, "read-only")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drives")

    def holding(contents, **options):
        def make(drive_id):
            path = directory / drive_id
            path.write_bytes(contents)
            return Drive(path, path, options)
        return make

    def with_ext4(drive_id):
        drive = holding(b"", cache_type="Writeback")(drive_id)
        host("/sbin/mkfs.ext4", "-q", "-b", "4096", drive.path, "32M")
        return drive

    makers = {
        "ext4": with_ext4,
        "raw": holding(RAW),
        "read_only": holding(READ_ONLY + b"less than a sector", is_read_only=True),
        "empty": holding(b""),
    }
    with GuestWithDrives(makers) as guest:
        yield guest


def test_file_system_is_whole_after_unmounting(guest, engine, tmp_path):
    drive = guest.drives["ext4", engine]
    data = noise(MIB + 123, engine)
    guest.check(f"""set -e
        mount -t ext4 -o discard {drive.device} /mnt
        cat >/mnt/first
        for name in a b c d; do dd if=/mnt/first of=/mnt/$name bs=64k conv=fsync & done
        for number in $(seq 50); do echo $number >/mnt/small$number; done
        wait
        rm /mnt/first /mnt/b /mnt/small1*
        umount /mnt""", data)

    host("/sbin/e2fsck", "-fn", drive.path)
    host("/sbin/debugfs", "-R", f"rdump / {tmp_path}", drive.path)
    assert [md5((tmp_path / name).read_bytes()) for name in "acd"] == [md5(data)] * 3
    assert (tmp_path / "small50").read_text() == "50\n"
    assert not (tmp_path / "b").exists()

    again = guest.check(f"mount -r {drive.device} /mnt && md5sum /mnt/d && umount /mnt")
    assert again.split()[0] == md5(data)


def test_read_only_drive_can_be_read_and_not_written(guest, engine):
    drive = guest.drives["read_only", engine]
    assert guest.attribute(drive, "ro") == "1"
    assert guest.write(drive, bytes(4096)).status != 0
    assert guest.checksum(drive) == md5(READ_ONLY)


def test_size_is_the_whole_sectors_of_the_file(guest, engine):
    assert guest.attribute(guest.drives["read_only", engine], "size") == str(MIB // 512)
    assert guest.attribute(guest.drives["empty", engine], "size") == "0"


def test_id_is_made_of_the_files_device_and_inode(guest, engine):
    drive = guest.drives["raw", engine]
    info = drive.path.stat()
    assert guest.attribute(drive, "serial") == f"{info.st_dev}{info.st_rdev}{info.st_ino}"[:20]


def test_guest_sees_a_write_cache_only_with_writeback(guest, engine):
    assert guest.attribute(guest.drives["ext4", engine], "queue/write_cache") == "write back"
    assert guest.attribute(guest.drives["raw", engine], "queue/write_cache") == "write through"


def test_discard_frees_the_hosts_blocks(guest, engine):
    drive = guest.drives["raw", engine]
    assert guest.write(drive, RAW).status == 0
    before = drive.path.stat().st_blocks
    guest.check(f"blkdiscard -o {MIB} -l {MIB} {drive.device}")
    assert before - drive.path.stat().st_blocks >= MIB // 512
    assert md5(drive.path.read_bytes()) == md5(RAW[:MIB] + bytes(MIB))


@pytest.mark.parametrize("unmap", [False, True])
def test_write_zeroes_clears_exactly_its_range(guest, engine, unmap):
    drive = guest.drives["raw", engine]
    assert guest.attribute(drive, "queue/write_zeroes_max_bytes") != "0"
    assert guest.write(drive, RAW).status == 0
    before = drive.path.stat().st_blocks
    guest.write_zeroes(drive, 512, MIB, unmap)
    assert guest.checksum(drive) == md5(RAW[:512] + bytes(MIB) + RAW[512 + MIB:])
    assert (drive.path.stat().st_blocks < before) == unmap
