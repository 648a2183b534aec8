"""What crosses the jail's wall as a file: binds, and links that someone planted."""

import os
import stat
from pathlib import Path

import pytest

from harness.jail import GID, NEEDS_PRIVILEGE, UID

pytestmark = NEEDS_PRIVILEGE


def fingerprint(directory):
    """Changes if anything in the directory does, be it only an owner or a mode."""
    return {path: path.lstat().st_ctime_ns for path in [directory, *directory.rglob("*")]}


@pytest.fixture
def outside(any_jail):
    """A directory with a `file` in it. Only the jail keeps the jail's user from changing them."""
    return any_jail.make_file(any_jail.directory / "outside/file", "original").parent


@pytest.fixture
def on_stand_in_host(any_jail, stand_in_host):
    """The keywords that start a jail in the namespaces of `stand_in_host`."""
    user = [f"--setuid={UID}", f"--setgid={GID}"] * any_jail.rootless
    return dict(prefix=stand_in_host.prefix + user, popen=dict(user=0, group=0))


@pytest.mark.parametrize("place", ["../..", "..", ".", "dev", "dev/net", "run", "bound"])
def test_link_planted_for_a_directory_is_refused(any_jail, outside, place):
    link = Path(os.path.normpath(any_jail.root / place))
    any_jail.make_directory(link.parent)
    link.symlink_to(outside)
    before = fingerprint(outside)

    assert "symbolic link" in any_jail.refusal("--bind", f"{outside}:/bound/below")
    assert fingerprint(outside) == before


@pytest.mark.parametrize("target", ["file", "missing"])
@pytest.mark.parametrize("place", ["probe", "probe.pid", "dev/urandom", "bound"])
def test_link_planted_for_a_file_is_refused(any_jail, outside, place, target):
    link = any_jail.root / place
    any_jail.make_directory(link.parent)
    link.symlink_to(outside / target)
    before = fingerprint(outside)

    assert place in any_jail.refusal("--bind", f"{outside}/file:/bound")
    assert fingerprint(outside) == before


@pytest.mark.parametrize("place", ["probe", "probe.pid"])
def test_planted_hard_link_is_refused(any_jail, outside, place):
    (any_jail.make_directory(any_jail.root) / place).hardlink_to(outside / "file")
    before = fingerprint(outside)

    assert place in any_jail.refusal()
    assert fingerprint(outside) == before


def test_stale_device_node_is_refused(jail):
    os.mknod(jail.make_directory(jail.root / "dev") / "kvm", stat.S_IFCHR, os.makedev(1, 3))
    assert "/dev/kvm: File exists" in jail.refusal()


def test_bind_is_live_both_ways_and_exists_only_in_the_jail(any_jail, outside):
    probe = any_jail.start("--bind", f"{outside}:/a/b", "--bind", "outside/file:disk",
                           popen=dict(cwd=any_jail.directory, umask=0o077))

    assert probe.ask("write /a/b/new inside") == "ok"
    assert (outside / "new").read_text() == "inside"
    (outside / "file").write_text("changed")
    assert probe.ask("read /disk") == "changed"
    assert probe.ask("list /a/b/..") == "b"
    assert os.listdir(any_jail.root / "a/b") == []


def test_read_only_bind_cannot_be_written(any_jail, outside):
    probe = any_jail.start("--ro-bind", f"{outside}:/all", "--ro-bind", f"{outside}/file:/one")

    assert probe.ask("read /one") == probe.ask("read /all/file") == "original"
    for path in ("/one", "/all/file", "/all/new"):
        assert probe.ask("write", path, "x") == "EROFS"
    assert probe.ask("link /one /run/alias") == "EXDEV"


def test_binds_are_made_in_order(any_jail, outside):
    any_jail.make_directory(outside / "scratch")
    probe = any_jail.start("--ro-bind", f"{outside}:/d", "--bind", f"{outside}/scratch:/d/scratch")
    assert (probe.ask("write /d/scratch/a x"), probe.ask("write /d/a x")) == ("ok", "EROFS")


def test_host_path_may_hold_a_colon(jail):
    path = jail.make_file(jail.directory / "a:b", "found")
    assert jail.start("--ro-bind", f"{path}:/file").ask("read /file") == "found"


def test_read_only_bind_covers_mounts_under_it_and_admits_no_later_one(
        any_jail, outside, stand_in_host, on_stand_in_host):
    stand_in_host.run(f"""
        mount -t tmpfs tmpfs {outside}; mount --make-shared {outside}; cd {outside}
        mkdir -m 777 early late; mount -t tmpfs tmpfs early; printf under >early/file""")
    probe = any_jail.start("--ro-bind", f"{outside}:/d", **on_stand_in_host)
    stand_in_host.run(f"mount -t tmpfs tmpfs {outside}/late")

    assert probe.ask("read /d/early/file") == "under"
    assert probe.ask("write /d/early/new x") == probe.ask("write /d/late/new x") == "EROFS"


def test_read_only_bind_gives_no_way_to_write_to_a_device(jail):
    devices = jail.make_directory(jail.directory / "devices")
    os.mknod(devices / "null", stat.S_IFCHR, os.makedev(1, 3))
    (devices / "null").chmod(0o666)

    probe = jail.start("--ro-bind", f"{devices}:/ro", "--bind", f"{devices}:/rw")
    assert (probe.ask("write /ro/null x"), probe.ask("write /rw/null x")) == ("EACCES", "ok")
    assert "device read-only" in jail.refusal("--ro-bind", f"{devices}/null:/null", id="other")


def test_bound_device_can_be_written_but_its_node_cannot_be_changed(any_jail):
    node = any_jail.directory / "null"
    os.mknod(node, stat.S_IFCHR | 0o600, os.makedev(1, 3))
    os.chown(node, UID, GID)
    probe = any_jail.start("--bind", f"{node}:/null")

    assert probe.ask("write /null x") == "ok"
    assert os.statvfs(any_jail.process().proc / "root/null").f_flag & os.ST_RDONLY


def test_what_the_host_mounts_in_a_running_jail_appears_and_nothing_goes_back(
        any_jail, outside, stand_in_host, on_stand_in_host):
    stand_in_host.run(f"mount --bind --make-shared {any_jail.base} {any_jail.base}")
    mounts = stand_in_host.run("cat /proc/self/mounts")
    probe = any_jail.start("--bind", f"{outside}:/bound", **on_stand_in_host)
    assert stand_in_host.run("cat /proc/self/mounts") == mounts

    stand_in_host.run(f"cd {any_jail.root}; touch drive; mount --bind {outside}/file drive")
    assert probe.ask("read /drive") == "original"


def test_shared_program_is_the_hosts_own_file_on_a_read_only_mount(any_jail):
    any_jail.start("--share-exec-file")
    inside = any_jail.process().proc / "root/probe"

    assert inside.samefile(any_jail.program)
    assert os.statvfs(inside).f_flag & os.ST_RDONLY
    assert (any_jail.root / "probe").stat().st_size == 0


def test_base_on_a_noexec_mount_needs_a_shared_program(any_jail, stand_in_host, on_stand_in_host):
    stand_in_host.run(f"mount -t tmpfs -o noexec tmpfs {any_jail.base}")
    assert "noexec" in any_jail.refusal(**on_stand_in_host)
    any_jail.start("--share-exec-file", **on_stand_in_host)


def test_devices_open_in_a_jail_on_a_nodev_mount(jail, stand_in_host):
    stand_in_host.run(f"mount -t tmpfs -o nodev tmpfs {jail.base}")
    probe = jail.start(prefix=stand_in_host.prefix)
    with open(f"/proc/{probe.launched.pid}/root/dev/urandom", "rb") as device:
        assert device.read(1)


@pytest.mark.parametrize("source, target, cause", [
    ("file", "/run", "run is a directory"),
    (".", "/probe", "Not a directory"),
])
def test_bind_onto_the_wrong_kind_of_file_is_refused(any_jail, outside, source, target, cause):
    assert cause in any_jail.refusal("--bind", f"{outside}/{source}:{target}")


@pytest.mark.parametrize("uid", [0, UID])
def test_only_roots_own_fifo_of_mode_0_is_unlocked_and_only_for_uid_0(jail, uid):
    jail.make_directory(jail.root)
    for name, mode in ("locked", 0), ("read-only", 0o400), ("foreign", 0), ("../outside", 0):
        os.mkfifo(jail.root / name, mode)
    os.chown(jail.root / "foreign", UID, GID)
    (jail.root / "link").symlink_to("../outside")
    (jail.root / "file").touch(0)

    jail.start(uid=uid)
    modes = [stat.S_IMODE((jail.root / name).stat().st_mode)
             for name in ("locked", "read-only", "foreign", "link", "file")]
    assert modes == [0o600 if uid == 0 else 0, 0o400, 0, 0, 0]
