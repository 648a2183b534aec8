"""Hostile and corrupt images, and imports that are cut short, leave nothing behind."""

import gzip
import json
import lzma
import os
import random
import resource
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness.images import (FOREIGN, OURS, Layout, blob_path, digest, entry, hard_link, layout_of,
                            new_docker_save, old_docker_save, root_file, symlink, tar, zstd)
from harness.monitor import DEADLINE_S, wait_until

NOISE = random.Random(0).randbytes(300_000)
LAYER = tar(entry("a", NOISE), entry("b", b"marker"))


def leftovers(hutch):
    return [path for path in hutch.home.glob("*/*") if path.parent.name in ("images", "tmp")]


def assert_refused(hutch, result, message):
    assert result.returncode == 125
    assert message in result.stderr.decode() and result.stderr.count(b"\n") == 1
    assert leftovers(hutch) == []


def flip(data, index):
    damaged = bytearray(data)
    damaged[index] ^= 1
    return bytes(damaged)


def layered(*entries):
    return layout_of(tar(*entries)).archive()


def altered(choose, change):
    layout = layout_of(LAYER, compress=bytes)
    path = choose(layout)
    layout.files[path] = change(layout.files[path])
    return layout.archive()


def only_for(architecture):
    layout = Layout()
    return layout.tag(layout.index(**{architecture: layout.image(LAYER)})).archive()


REFUSALS = {
    "dot dot": (lambda: layered(entry("a/../../x")), "entry 'a/../../x': '..' is not allowed"),
    "dot dot in a link": (lambda: layered(hard_link("a", "../x")), "'..' is not allowed"),
    "escapes in a name": (lambda: layered(entry("\x1b[2J\n/../x")), "entry '?[2J?/../x'"),
    "a link to the host": (lambda: layered(hard_link("a", "/etc/passwd")), "not an earlier file"),
    "a link ahead": (lambda: layered(hard_link("a", "b"), entry("b")), "not an earlier file"),
    "a link to a directory": (lambda: layered(entry("d/a"), hard_link("d/e", "d")), "hard link"),
    "a loop": (lambda: layered(symlink("a", "a"), entry("a/b")), "too many symbolic links"),
    "an empty target": (lambda: layered(symlink("a", "")), "target takes 1 to 4095 bytes"),
    "a file in a file": (lambda: layered(entry("a"), entry("a/b")), "is not a directory"),
    "a root that is a link": (lambda: layered(symlink(".", "/etc")), "root has to be a directory"),
    "a large owner": (lambda: layered(entry("a", uid=2**32)), "owner is out of range"),
    "a large device": (lambda: layered(entry("a", type=tarfile.CHRTYPE, devmajor=4096)),
                       "device number is out of range"),

    "nothing": (lambda: b"", "it is truncated"),
    "no files": (tar, "it holds no files"),
    "no archive": (lambda: NOISE, "not a valid tar archive"),
    "xz": (lambda: lzma.compress(LAYER), "xz -dc FILE | hutch image import - IMAGE"),
    "a cut in a file": (lambda: LAYER[:100_000], "Truncated"),
    "a cut between files": (lambda: LAYER[:300_544], "it is truncated"),
    "a cut in gzip's trailer": (lambda: gzip.compress(LAYER)[:-1], "it is truncated"),
    "a cut in zstd's trailer": (lambda: zstd(LAYER)[:-1], "it is truncated"),
    "a cut image": (lambda: new_docker_save(LAYER)[:200_000], "Truncated"),
    "a bit in a header": (lambda: flip(LAYER, 300_544), "Damaged tar archive"),
    "a bit in gzip": (lambda: flip(gzip.compress(LAYER), 100_000), "gzip data is corrupt"),
    "a bit in zstd": (lambda: flip(zstd(LAYER), 100_000), "zstd data is corrupt"),
    "a bit in a layer": (
        lambda: altered(lambda layout: blob_path(layout.layers[0]), lambda data: flip(data, -1)),
        f"not {digest(LAYER)}"),
    "a bit in a saved layer": (
        lambda: old_docker_save({"a:1": [LAYER]}).replace(b"marker", b"masker"),
        "layer 1: it is corrupt"),
    "a changed manifest": (
        lambda: altered(lambda layout: blob_path(layout.listed[0]), lambda text: text + b" "),
        "it is corrupt"),
    "a changed configuration": (
        lambda: altered(lambda layout: blob_path(layout.config), lambda text: text + b" "),
        "it is corrupt"),
    "a changed saved configuration": (
        lambda: old_docker_save({"a:1": [LAYER]}, author="me").replace(b'"me"', b'"us"'),
        "it is corrupt"),
    "a wrong diff_id": (
        lambda: layout_of(LAYER, rootfs=dict(diff_ids=[digest(b"")])).archive(),
        f"its digest is {digest(LAYER)}"),
    "a missing diff_id": (lambda: layout_of(LAYER, rootfs=dict(diff_ids=[])).archive(),
                          "manifest has 1 layers, and its configuration 0"),
    "a path for a digest": (lambda: Layout().tag(dict(digest="sha256:../../x")).archive(),
                            "not a SHA-256 digest"),
    "a missing blob": (lambda: Layout().tag(dict(digest=digest(b""))).archive(),
                       "it holds no file blobs/sha256/e3b0"),
    "a saved link to the host": (
        lambda: tar(symlink("c", "/etc/passwd"), entry("manifest.json", b'[{"Config": "c"}]')),
        "it holds no file c"),
    "broken JSON": (lambda: tar(entry("manifest.json", b"[")), "is not valid JSON"),
    "a wrong type": (lambda: layout_of(LAYER, config=dict(Cmd="sh")).archive(),
                     "its Cmd is not a list of strings"),

    "another architecture": (lambda: new_docker_save(LAYER, architecture=FOREIGN),
                             f"it is for linux/{FOREIGN}, and this host runs linux/{OURS}"),
    "an index of another": (lambda: only_for("riscv64"), "it is for linux/riscv64, and"),
    "another system": (lambda: new_docker_save(LAYER, os="windows"), f"for windows/{OURS}"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_bad_image_is_refused(hutch, case):
    make, message = REFUSALS[case]
    assert_refused(hutch, hutch("image", "import", "-", "it", input=make()), message)


def test_blob_that_is_a_fifo_is_refused(hutch, tmp_path):
    layout = layout_of(LAYER)
    blob = layout.write(tmp_path) / blob_path(layout.layers[0])
    blob.unlink()
    os.mkfifo(blob)
    assert_refused(hutch, hutch("image", "import", tmp_path, "it"), "is not a regular file")


def test_no_name_reaches_the_host(hutch, tmp_path):
    image = layered(entry(f"{tmp_path}/a"), symlink("out", str(tmp_path)), entry("out/b"))
    assert hutch("image", "import", "-", "it", input=image).returncode == 0
    assert list(tmp_path.iterdir()) == []
    assert sorted(os.listdir(root_file(hutch, "it").parent)) == ["record.json", "root.img"]


def test_failed_import_keeps_the_image_that_had_the_name(hutch):
    assert hutch("image", "import", "-", "it", input=LAYER).returncode == 0
    before = json.loads(hutch("image", "ls", "--json").stdout)
    assert hutch("image", "import", "-", "it", input=LAYER[:999]).returncode == 125
    assert json.loads(hutch("image", "ls", "--json").stdout) == before


def test_failure_to_write_is_blamed_on_the_writer(hutch, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    (tmp_path / "root.tar").write_bytes(LAYER)
    result = hutch("image", "import", tmp_path / "root.tar", "it", preexec_fn=limit_files)
    assert_refused(hutch, result, "mksquashfs was ended by a signal: File size limit exceeded")


def test_warning_from_mksquashfs_is_a_failure(hutch, tmp_path):
    (tmp_path / "mksquashfs").write_text(
        f'#!/bin/sh\necho ignoring something >&2; PATH={os.defpath} exec mksquashfs "$@"\n')
    (tmp_path / "mksquashfs").chmod(0o755)
    hutch.env["PATH"] = str(tmp_path)
    result = hutch("image", "import", "-", "it", input=LAYER)
    assert_refused(hutch, result, "mksquashfs: ignoring something")


@pytest.mark.parametrize("source, package", [("-", "squashfs-tools"), ("localhost:1/a", "skopeo")])
def test_missing_tool_names_its_package(hutch, tmp_path, source, package):
    hutch.env["PATH"] = str(tmp_path)
    result = hutch("image", "import", source, "it", input=LAYER)
    assert_refused(hutch, result, f"install the package {package}")


def workers(hutch):
    """The processes that are at work in a draft."""
    def directory_of(process):
        try:
            return os.readlink(process / "cwd")
        except OSError:
            return ""

    return [p for p in Path("/proc").glob("[0-9]*") if str(hutch.home) in directory_of(p)]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_import_that_is_ended_leaves_nothing(hutch, name):
    number = signal.Signals[name]
    with hutch.start("image", "import", "-", "it", stdin=subprocess.PIPE) as process:
        wait_until(lambda: list(hutch.home.glob("tmp/*/root.img")) and len(workers(hutch)) == 2,
                   "the import to start")
        process.send_signal(number)
        assert process.wait(DEADLINE_S) == -number
        if number == signal.SIGKILL:
            wait_until(lambda: not workers(hutch), "its programs to end")
            assert hutch("image", "import", "-", "next").returncode == 125
        assert (workers(hutch), leftovers(hutch)) == ([], [])


def test_import_under_nohup_survives_a_hangup(hutch):
    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with hutch.start("image", "import", "-", "it", stdin=subprocess.PIPE,
                     preexec_fn=ignore_hangups) as process:
        wait_until(lambda: workers(hutch), "the import to start")
        process.send_signal(signal.SIGHUP)
        process.communicate(LAYER, DEADLINE_S)
        assert process.returncode == 0
