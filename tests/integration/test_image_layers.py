"""What becomes of the entries of an image's layers, as unsquashfs sees it."""

import gzip
import os
import random
import subprocess
import tarfile

import pytest

from harness.images import (contents, directory, entry, hard_link, layout_of, long_listing,
                            read_file, root_file, symlink, tar, unsquash, zstd)

OPAQUE = ".wh..wh..opq"


@pytest.fixture
def squash(hutch):
    def import_layers(*layers, **options):
        layers = [layer if isinstance(layer, bytes) else tar(*layer) for layer in layers]
        result = hutch("image", "import", "-", "it", input=layout_of(*layers, **options).archive())
        assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
        return root_file(hutch, "it")

    return import_layers


@pytest.fixture
def merge(squash, tmp_path):
    return lambda *layers, **options: unsquash(squash(*layers, **options), tmp_path / "root")


MERGES = {
    "the last of a path wins": (
        [[entry("a", b"1"), entry("b", b"1"), entry("b", b"2")], [entry("./a", b"3")]],
        {"a": b"3", "b": b"2"}),
    "directories merge": (
        [[directory("d"), entry("d/a")], [directory("d/"), entry("/d//./b")]],
        {"d": None, "d/a": b"", "d/b": b""}),
    "a file and a directory replace each other": (
        [[entry("d/a"), entry("f"), entry("g")], [entry("d", b"1"), directory("f"), entry("g/a")]],
        {"d": b"1", "f": None, "g": None, "g/a": b""}),
    "a whiteout removes a file or a tree": (
        [[entry("a"), entry("d/e/f"), entry("k")], [entry(".wh.a"), entry(".wh.d")]],
        {"k": b""}),
    "a whiteout of nothing does nothing": (
        [[entry("k")], [entry(".wh.a"), entry("x/.wh.y"), entry(".wh."), entry(".wh...")]],
        {"k": b""}),
    "a directory that comes back is empty": (
        [[entry("d/a")], [entry(".wh.d")], [directory("d")]], {"d": None}),
    "a whiteout spares its own layer": (
        [[entry("a", b"1"), entry("d/old")],
         [entry("a", b"2"), entry("d/new"), entry(".wh.a"), entry(".wh.d")]],
        {"a": b"2", "d": None, "d/new": b""}),
    "an opaque directory hides only lower layers": (
        [[entry("d/old"), entry("d/e/old"), entry("k")],
         [entry("d/e/early"), entry(f"d/{OPAQUE}"), entry("d/late")], [entry("d/upper")]],
        {"d": None, "d/e": None, "d/e/early": b"", "d/late": b"", "d/upper": b"", "k": b""}),
    "the root can be opaque": ([[entry("a")], [entry(OPAQUE), entry("b")]], {"b": b""}),
    "a path goes through symbolic links": (
        [[directory("usr/bin"), symlink("bin", "usr/bin"), symlink("usr/x", "/bin/../lib")],
         [entry("bin/a"), entry("usr/x/b")]],
        {"usr": None, "usr/bin": None, "bin": "usr/bin", "usr/x": "/bin/../lib",
         "usr/bin/a": b"", "usr/lib": None, "usr/lib/b": b""}),
    "a symbolic link cannot lead out": (
        [[symlink("up", "../../.."), entry("up/a")]], {"up": "../../..", "a": b""}),
    "an entry replaces a symbolic link, not its target": (
        [[entry("t/a", b"1"), symlink("f", "t/a"), symlink("d", "t")],
         [entry("f", b"2"), directory("d")]],
        {"t": None, "t/a": b"1", "f": b"2", "d": None}),
    "markers do not follow a symbolic link": (
        [[entry("t/a"), symlink("d", "t")], [entry("d/.wh.a"), entry(f"d/{OPAQUE}")]],
        {"t": None, "t/a": b"", "d": "t"}),
    "a hard link keeps a file that is replaced": (
        [[entry("a", b"old"), hard_link("b", "a")], [entry("a", b"new")]],
        {"a": b"new", "b": b"old"}),
    "a hard link keeps a file that is removed": (
        [[entry("d/a", b"old"), hard_link("b", "./d/a")], [entry(".wh.d")]], {"b": b"old"}),
    "a hard link to itself changes nothing": ([[entry("a", b"1"), hard_link("a", "a")]],
                                              {"a": b"1"}),
    "layers may be empty, or lack their end": (
        [b"", [], tar(entry("a", b"1"))[:1024]], {"a": b"1"}),
}


@pytest.mark.parametrize("case", MERGES)
def test_layers_merge(merge, case):
    layers, expected = MERGES[case]
    assert contents(merge(*layers)) == expected


def test_hard_links_stay_one_file_across_layers_and_without_their_first_name(merge):
    root = merge([entry("m", b"data"), hard_link("z/z", "m"), symlink("s", "m")],
                 [hard_link("a/a", "z/z"), hard_link("t", "s")], [entry(".wh.m")])
    assert (root / "a/a").read_bytes() == b"data"
    assert (root / "a/a").samefile(root / "z/z") and (root / "a/a").stat().st_nlink == 2
    assert (root / "s").lstat().st_ino == (root / "t").lstat().st_ino


def test_owners_modes_times_and_devices_are_kept(squash):
    listing = long_listing(squash([
        directory(".", uid=5, mode=0o700),
        directory("tmp", uid=1, mode=0o700),
        entry("implied/su", b"x", uid=4_000_000_000, gid=70_000, mode=0o6755, mtime=86400),
        entry("named", uid=7, gid=8, uname="root", gname="root", mtime=-5),
        entry("tty", type=tarfile.CHRTYPE, devmajor=4, devminor=65),
        entry("sda", type=tarfile.BLKTYPE, devmajor=8, devminor=1),
        entry("pipe", type=tarfile.FIFOTYPE, mtime=2**40),
    ], [directory("tmp", gid=2, mode=0o1777)]))
    assert listing.pop("/").startswith("drwxr-xr-x 0/0 ")
    assert listing.pop("/implied").startswith("drwxr-xr-x 0/0 ")
    assert listing.pop("/tmp").startswith("drwxrwxrwt 0/2 ")
    assert listing == {
        "/implied/su": "-rwsr-sr-x 4000000000/70000 1 1970-01-02 00:00",
        "/named": "-rw-r--r-- 7/8 0 1970-01-01 00:00",
        "/tty": "crw-r--r-- 0/0 4, 65 1970-01-01 00:00",
        "/sda": "brw-r--r-- 0/0 8, 1 1970-01-01 00:00",
        "/pipe": "prw-r--r-- 0/0 0 2106-02-07 06:28",
    }


def test_extended_attributes_are_kept_but_for_acls_and_the_overlays(merge):
    kept = {"user.text": b"a=b\n", "user.binary": bytes(range(256)), "user.empty": b""}
    if os.geteuid() == 0:
        kept["security.capability"] = bytes.fromhex("0100000200200000") + bytes(12)
        kept["trusted.note"] = b"1"
    dropped = {"system.posix_acl_access": b"\2\0\0\0", "trusted.overlay.opaque": b"y"}
    root = merge([entry("n" * 200, b"x", kept | dropped), directory("d", xattrs={"user.a": b"1"})],
                 [directory("d", xattrs={"user.b": b"2"})])
    file = root / ("n" * 200)
    assert {name: os.getxattr(file, name) for name in os.listxattr(file)} == kept
    assert os.listxattr(root / "d") == ["user.b"]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_names_and_targets_arrive_byte_for_byte(merge, format):
    names = ["a b\n\x1b\\", "-rf", "\u00e9", "e\u0301", os.fsdecode(b"\xff\xfe"), "x.wh.y",
             *("n" * length for length in (99, 100, 101, 255))]
    targets = {"absolute": "/t" * 150, "relative": "../" * 1000 + "\u00e9"}
    root = merge(tar(*(entry(name, os.fsencode(name)) for name in names),
                     *(symlink(*link) for link in targets.items()),
                     hard_link("link", "n" * 255), format=format))
    assert contents(root) == {name: os.fsencode(name) for name in names} | targets | {
        "link": b"n" * 255}


COMPRESSORS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "gzip in members": lambda data: gzip.compress(data[:700]) + gzip.compress(data[700:]),
    "gzip with padding": lambda data: gzip.compress(data) + bytes(999),
    "zstd": zstd,
    "zstd in frames": lambda data: b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd(data[:7]) + zstd(data[7:]),
}


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_contents_survive_each_compression(merge, compression):
    sizes = [0, 1, 511, 512, 513, 65535, 65536, 65537, 400_000]
    files = {str(size): random.Random(size).randbytes(size) for size in sizes}
    files["zeroes"] = bytes(1 << 20)
    layer = [entry(*file) for file in files.items()]
    assert contents(merge(layer, compress=COMPRESSORS[compression])) == files


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_holes_read_as_zeroes(merge, tmp_path, format):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(300_000)
        file.write(b"middle")
        file.truncate(1_000_000)
    layer = subprocess.check_output(["tar", "-cSH", format, "sparse"], cwd=tmp_path)
    assert len(layer) < 100_000
    assert contents(merge(layer)) == {"sparse": (tmp_path / "sparse").read_bytes()}


def test_deepest_path_that_linux_allows_is_kept(squash):
    path = "d/" * 2046 + "ff"
    assert read_file(squash([entry(path, b"deep")], [entry("d/" * 9 + ".wh.x")]), path) == b"deep"
