"""hutch image import from each kind of source on this host, hutch image ls, and hutch image rm."""

import contextlib
import gzip
import hashlib
import json
import os
import pty
import shutil
import socket

import pytest

from harness.hutch import plant
from harness.images import (FOREIGN, OURS, Layout, contents, entry, layout_of, long_listing,
                            new_docker_save, old_docker_save, read_file, root_file, tar, unsquash,
                            zstd)

NOBODY = 65534
BASE = tar(entry("etc/a", b"1"), entry("gone"))
LAYERS = [BASE, tar(entry("etc/a", b"2")), BASE, tar(entry(".wh.gone"), entry("etc/b"))]
MERGED = {"etc": None, "etc/a": b"1", "etc/b": b""}
CONFIG = dict(Env=["A=\u00e9", "B="], WorkingDir="/srv", User="app:staff", Entrypoint=["/a", "-b"],
              Cmd=["c d"])

ARCHIVES = {
    "old save": ("docker-archive:", lambda: old_docker_save({"app:1": LAYERS}, config=CONFIG)),
    "new save": ("docker-archive:", lambda: new_docker_save(*LAYERS, config=CONFIG)),
    "gzipped save": ("docker-archive:",
                     lambda: gzip.compress(new_docker_save(*LAYERS, config=CONFIG))),
    "oci": ("oci-archive:", lambda: layout_of(*LAYERS, config=CONFIG).archive()),
}


def listed(hutch):
    return {image["name"]: image for image in json.loads(hutch.check("image", "ls", "--json"))}


def imported(hutch, source, **options):
    hutch.check("image", "import", source, "it", **options)
    top = hutch.directory / listed(hutch)["it"]["id"]
    return contents(unsquash(root_file(hutch, "it"), top))


@pytest.mark.parametrize("kind", ARCHIVES)
def test_archive_imports_by_prefix_by_path_and_from_a_pipe(hutch, tmp_path, kind):
    prefix, make = ARCHIVES[kind]
    (tmp_path / "an: image").write_bytes(make())
    for source, input in [(prefix + "an: image", b""), ("an: image", b""), ("-", make())]:
        assert imported(hutch, source, input=input, cwd=tmp_path) == MERGED
        assert listed(hutch)["it"]["config"] == CONFIG


@pytest.mark.parametrize("prefix", ["oci:", ""])
def test_oci_directory_imports(hutch, tmp_path, prefix):
    assert imported(hutch, f"{prefix}{layout_of(*LAYERS).write(tmp_path)}") == MERGED


def test_configuration_keeps_only_what_is_set_and_runs_a_command(hutch):
    config = dict(Env=None, User="", Entrypoint=[], Cmd=["sh"], Labels=dict(a="b"))
    hutch.check("image", "import", "-", "it", input=new_docker_save(BASE, config=config))
    assert listed(hutch)["it"]["config"] == dict(Cmd=["sh"])


def test_configuration_cannot_control_the_terminal_through_a_listing(hutch):
    config = dict(Env=["A=\x1b[2J\x7f\x80\x9b2J\x9f\xa0\xe9\u201b"])
    hutch.check("image", "import", "-", "it", input=new_docker_save(BASE, config=config))
    plant(hutch, "sandboxes/box", spec=dict(config=config))
    for command in [("image", "ls", "--json"), ("inspect", "box")]:
        assert "\\u001B[2J\\u007F\\u0080\\u009B2J\\u009F\xa0\xe9\u201b" in hutch.check(*command)
    assert listed(hutch)["it"]["config"] == config


def test_tag_chooses_among_the_images_of_a_layout(hutch, tmp_path):
    layout = Layout()
    for tag in ["1", "example.test/app:2"]:
        layout.tag(layout.image(tar(entry(tag[-1]))), tag)
    source = f"oci:{layout.write(tmp_path)}"
    assert imported(hutch, source + ":1") == {"1": b""}
    assert imported(hutch, source + ":example.test/app:2") == {"2": b""}
    assert ":TAG to choose one of 1, example.test/app:2" in hutch.refusal(
        "image", "import", source, "it")
    assert "no image tagged '3', but 1, " in hutch.refusal("image", "import", source + ":3", "it")


def test_tag_chooses_among_saved_images(hutch, tmp_path):
    images = {"app:1": [tar(entry("app"))], "webapp:1": [tar(entry("webapp"))]}
    (tmp_path / "saved").write_bytes(old_docker_save(images))
    source = f"docker-archive:{tmp_path}/saved"
    assert imported(hutch, source + ":app:1") == {"app": b""}
    assert "one of app:1, webapp:1" in hutch.refusal("image", "import", source, "it")


def test_index_gives_the_build_for_this_host(hutch):
    layout = Layout()
    builds = {name: layout.image(tar(entry(name)), architecture=name) for name in (FOREIGN, OURS)}
    assert imported(hutch, "-", input=layout.tag(layout.index(**builds)).archive()) == {OURS: b""}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd], ids=["plain", "gzip", "zstd"])
def test_root_tarball_imports_and_has_no_whiteouts(hutch, tmp_path, compress):
    (tmp_path / "root").write_bytes(compress(tar(entry("./a", b"1"), entry("./.wh.a"))))
    assert imported(hutch, tmp_path / "root") == {"a": b"1", ".wh.a": b""}
    assert listed(hutch)["it"]["config"] == {}


def test_root_with_a_manifest_of_its_own_is_still_a_root(hutch):
    manifest = entry("manifest.json", b"{}")
    assert "manifest.json" in imported(hutch, "-", input=tar(manifest, entry("etc/a")))
    assert "manifest.json" in imported(hutch, "rootfs:-", input=tar(manifest))


def test_directory_imports_with_its_links_and_attributes_and_without_sockets(hutch, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/\u00e9").write_bytes(b"1")
    (tmp_path / "hard").hardlink_to(tmp_path / "d/\u00e9")
    (tmp_path / "soft").symlink_to("/etc")
    os.setxattr(tmp_path / "hard", "user.a", b"b")
    expected = contents(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        hutch.check("image", "import", ".", "it", cwd=tmp_path)
    root = unsquash(root_file(hutch, "it"), hutch.directory / "root")
    assert contents(root) == expected
    assert (root / "hard").samefile(root / "d/\u00e9")
    assert os.getxattr(root / "hard", "user.a") == b"b"


@pytest.fixture
def user_hutch(hutch):
    if os.geteuid() == 0:
        hutch.become(dict(user=NOBODY, group=NOBODY, extra_groups=[]))
    return hutch


def test_import_needs_no_root_and_gives_nothing_to_the_user(user_hutch):
    user_hutch.check("image", "import", "-", "it",
                     input=tar(entry("d/secret", b"x", uid=9, mode=0)))
    listing = long_listing(root_file(user_hutch, "it"))
    assert {path: words.split()[:2] for path, words in listing.items()} == {
        "/": ["drwxr-xr-x", "0/0"], "/d": ["drwxr-xr-x", "0/0"], "/d/secret": ["-" * 10, "9/0"]}


def test_directory_with_an_unreadable_file_is_refused(user_hutch):
    top = user_hutch.directory / "tree"
    top.mkdir()
    (top / "plain").touch()
    (top / "secret").write_text("x")
    (top / "secret").chmod(0)
    assert "./secret: Cannot open: Permission denied" in user_hutch.refusal(
        "image", "import", top, "it")
    assert listed(user_hutch) == {}


@pytest.mark.parametrize("source, message", [
    ("pyy", "no such file; for an image in a registry, write pyy:latest"),
    ("out/rootfs", "no such file;"),
    ("out.d/root.tar.gz", "cannot open it: No such file"),
    ("./a:b", "cannot open it: No such file"),
    ("oci:absent:1", "cannot open it: No such file"),
    ("oci:.", "cannot find index.json"),
    ("docker-archive:.", "it is a directory"),
    ("/dev/zero", "not an archive"),
])
def test_source_that_is_not_there_is_not_looked_for_in_a_registry(hutch, tmp_path, source, message):
    hutch.env["PATH"] = str(tmp_path)
    (tmp_path / "mksquashfs").symlink_to("/usr/bin/mksquashfs")
    assert message in hutch.refusal("image", "import", source, "it", cwd=tmp_path)


def test_bad_name_is_refused_before_the_source_is_read(hutch):
    assert "'../it' is not a valid" in hutch.refusal("image", "import", "absent", "../it")


def test_listing_describes_each_image(hutch):
    hutch.check("image", "import", "-", "example.test/app:1", input=BASE)
    image, = listed(hutch).values()
    status = root_file(hutch, "example.test/app:1").stat()
    assert set(image) == {"name", "id", "created", "size", "source", "config"}
    assert (image["size"], image["source"], status.st_mode & 0o777) == (status.st_size, "-", 0o444)
    assert [line.split() for line in hutch.check("image", "ls").splitlines()] == [
        ["NAME", "SIZE", "CREATED", "SOURCE"], ["example.test/app:1", "4K", image["created"], "-"]]


def test_replacing_or_removing_an_image_spares_a_link_to_its_root(hutch):
    hutch.check("image", "import", "-", "it", input=tar(entry("old")))
    old_id, link = listed(hutch)["it"]["id"], hutch.directory / "link"
    link.hardlink_to(root_file(hutch, "it"))
    assert imported(hutch, "-", input=tar(entry("new"))) == {"new": b""}
    assert listed(hutch)["it"]["id"] != old_id
    hutch.check("image", "rm", "it")
    assert list(long_listing(link)) == ["/", "/old"]
    assert list(hutch.home.rglob("root.img")) == []


def test_rm_goes_on_after_a_name_that_is_missing_and_removes_a_damaged_image(hutch):
    hutch.check("image", "import", "-", "it", input=BASE)
    root_file(hutch, "it").with_name("record.json").write_text("{")
    assert "error" in listed(hutch)["it"]
    assert "no image 'absent'" in hutch.refusal("image", "rm", "absent", "it")
    assert listed(hutch) == {}


def test_terminal_gets_a_progress_bar(hutch):
    master, terminal = pty.openpty()
    result = hutch("image", "import", "-", "it", input=BASE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.closing(open(master, "rb", 0)) as screen, contextlib.suppress(OSError):
        while True:
            shown += screen.read(999)
    assert (result.returncode, result.stdout) == (0, b"")
    assert shown.startswith(b"\rImporting [ ") and shown.endswith(b"#] 100%\r\n")


def test_what_was_cached_for_an_image_goes_when_it_is_replaced_or_removed(hutch):
    other = plant(hutch, "cache/boot-other", inputs=dict(image_id="0"))
    for command in [("import", "-", "it"), ("rm", "it")]:
        hutch.check("image", "import", "-", "it", input=BASE)
        cached = plant(hutch, "cache/boot-it", inputs=dict(image_id=listed(hutch)["it"]["id"]))
        hutch.check("image", *command, input=BASE)
        assert (cached.exists(), other.exists()) == (False, True)
    shutil.rmtree(other)


@pytest.mark.host
def test_real_debian_root_keeps_its_programs_and_their_modes(hutch, debian):
    listing = long_listing(root_file(hutch, debian))
    for program in ["python3.11", "make", "git", "curl", "node", "docker"]:
        assert listing[f"/usr/bin/{program}"].startswith("-rwxr-xr-x 0/0 ")
    assert listing["/usr/bin/passwd"].startswith("-rwsr-xr-x 0/0 ")
    assert listing["/etc/shadow"].startswith("-rw-r----- 0/42 ")
    assert listing["/tmp"].startswith("drwxrwxrwt 0/0 ")
    assert {"/bin -> usr/bin", "/usr/bin/gcc -> gcc-12"} <= set(listing)

    sums = read_file(root_file(hutch, debian), "/var/lib/dpkg/info/make.md5sums").decode()
    make = read_file(root_file(hutch, debian), "/usr/bin/make")
    assert f"{hashlib.md5(make).hexdigest()}  usr/bin/make\n" in sums
