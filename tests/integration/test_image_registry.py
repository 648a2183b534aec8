"""Fetching images, from Debian's docker-registry in a network namespace with no way out."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from subprocess import DEVNULL, PIPE

import pytest

from harness.images import (FOREIGN, OURS, Layout, contents, entry, layout_of, root_file, tar,
                            unsquash)
from harness.monitor import BUILD, DEADLINE_S, wait_until

pytestmark = pytest.mark.host

LOCAL = "localhost:5000"
# Another address of the same server, which is not a loopback address.
REMOTE_HOST = "192.0.2.1"


class Registry:
    def __init__(self, top):
        self.top = top
        (top / "config.yml").write_text(json.dumps(dict(
            version="0.1", http=dict(addr=":5000"),
            storage=dict(filesystem=dict(rootdirectory=str(top / "storage"))))))
        script = (f"PATH=$PATH:/sbin; ip link set lo up; ip address add {REMOTE_HOST} dev lo;"
                  "exec docker-registry serve config.yml >log 2>&1")
        self.process = subprocess.Popen(["unshare", "-rn", "sh", "-ec", script], cwd=top)
        self.enter = [shutil.which("nsenter"), f"-t{self.process.pid}", "--user", "--net",
                      "--preserve-credentials"]

    def log(self):
        return (self.top / "log").read_text() if (self.top / "log").exists() else ""

    def push(self, layout, name, *options):
        directory = layout.write(self.top / name.replace(":", "-"))
        subprocess.run([*self.enter, "skopeo", "copy", "--quiet", "--dest-tls-verify=false",
                        *options, f"oci:{directory}", f"docker://{LOCAL}/{name}"], check=True)

    def start(self, hutch, *command):
        return subprocess.Popen([*self.enter, *command], env=hutch.env, text=True, stdin=DEVNULL,
                                stdout=PIPE, stderr=PIPE)

    def import_image(self, hutch, source):
        with self.start(hutch, hutch.program, "image", "import", source, "it") as process:
            output, errors = process.communicate(timeout=DEADLINE_S)
        assert (process.returncode, output) == (125 if errors else 0, "")
        assert hutch.litter() == []
        return errors


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    server = Registry(tmp_path_factory.mktemp("registry"))
    with server.process, contextlib.ExitStack() as stack:
        stack.callback(server.process.kill)
        wait_until(lambda: "listening on" in server.log(), "the registry to listen")
        layers = [tar(entry("a", b"1"), entry("b")), tar(entry(".wh.b"))]
        server.push(layout_of(*layers, config=dict(Cmd=["/a"])), "app:1", "--format=v2s2")
        yield server


@pytest.fixture
def opener(hutch):
    """tests/peers/image.c, where it finds the importer."""
    (hutch.directory / "guest").mkdir()
    (hutch.directory / "hutch-import").symlink_to(BUILD / "hutch-import")
    return shutil.copy(BUILD / "tests/peers/image", hutch.directory)


def root_of(hutch, name="it"):
    return contents(unsquash(root_file(hutch, name), hutch.directory / "root"))


@pytest.mark.parametrize("source", [f"docker://{LOCAL}/app:1", "127.0.0.1:5000/app:1"])
def test_image_is_fetched_and_only_its_root_is_kept(hutch, registry, source):
    assert registry.import_image(hutch, source) == ""
    assert root_of(hutch) == {"a": b"1"}
    assert sorted(os.listdir(root_file(hutch, "it").parent)) == ["record.json", "root.img"]
    image, = json.loads(hutch.check("image", "ls", "--json"))
    assert (image["source"], image["config"]) == (source, dict(Cmd=["/a"]))


def test_index_gives_the_build_for_this_host_and_another_is_refused(hutch, registry):
    layout = Layout()
    builds = {name: layout.image(tar(entry(name)), architecture=name) for name in (FOREIGN, OURS)}
    registry.push(layout.tag(layout.index(**builds)), "both:latest", "--all")
    assert registry.import_image(hutch, f"{LOCAL}/both") == ""
    assert root_of(hutch) == {OURS: b""}
    pinned = f"{LOCAL}/both:ignored@{builds[FOREIGN]['digest']}"
    assert f"it is for linux/{FOREIGN}" in registry.import_image(hutch, pinned)


def test_missing_tag_is_reported_in_the_registrys_words(hutch, registry):
    errors = registry.import_image(hutch, f"{LOCAL}/app:2")
    assert "manifest unknown" in errors and "level=" not in errors


def test_plain_http_is_only_for_loopback(hutch, registry):
    errors = registry.import_image(hutch, f"{REMOTE_HOST}:5000/app:1")
    assert "HTTP response to HTTPS client" in errors


def test_corrupt_blob_is_refused(hutch, registry):
    layout = layout_of(tar(entry("corrupt")))
    registry.push(layout, "corrupt:1")
    blob, = registry.top.glob(f"storage/**/blobs/sha256/*/{layout.layers[0]['digest'][7:]}/data")
    blob.write_bytes(blob.read_bytes()[:-1] + b"x")
    assert "did not match" in registry.import_image(hutch, f"{LOCAL}/corrupt:1")


def test_interrupted_download_leaves_nothing(hutch, registry):
    registry.process.send_signal(signal.SIGSTOP)
    try:
        with registry.start(hutch, hutch.program, "image", "import", f"{LOCAL}/app:1", "it") as it:
            wait_until(lambda: list(hutch.home.glob("tmp/*/layout/blobs")), "skopeo to start")
            it.send_signal(signal.SIGINT)
            assert it.wait(DEADLINE_S) == -signal.SIGINT
    finally:
        registry.process.send_signal(signal.SIGCONT)
    assert (hutch.litter(), hutch.processes()) == ([], [])


def test_first_uses_at_once_share_one_import(hutch, registry, opener):
    name = f"{LOCAL}/app:1"
    users = [registry.start(hutch, opener, each) for each in (name, name, "docker://" + name)]
    results = {user.communicate(timeout=DEADLINE_S) for user in users}
    image, = json.loads(hutch.check("image", "ls", "--json"))
    assert results == {(image["id"] + "\n", "")}
    assert root_of(hutch, name) == {"a": b"1"}


@pytest.mark.parametrize("name, outcome", [
    ("pyy", "no such image 'pyy': 'hutch image ls' lists them, 'hutch image import' makes one"),
    ("team/app", "no such image 'team/app'"),
    ("./root", "first run 'hutch image import ./root IMAGE'"),
    ("docker-archive:a", "first run 'hutch image import docker-archive:a IMAGE'"),
    ("app:1", "verify=true docker://app:1 "),
    ("docker://app", "verify=true docker://app "),
    ("a.test/app", "verify=true docker://a.test/app "),
    ("a.test:1/app:2@sha256:3", "verify=true docker://a.test:1/app@sha256:3 "),
    ("localhost:5000", "verify=true"),
    ("localhost.test/app", "verify=true"),
    ("127.0.0.1.test/app", "verify=true"),
    ("127.9.9.9/app", "verify=false"),
])
def test_only_a_name_with_a_tag_or_a_host_is_fetched(hutch, opener, tmp_path, name, outcome):
    (tmp_path / "skopeo").write_text('#!/bin/sh\necho "$@"; exit 1\n')
    (tmp_path / "skopeo").chmod(0o755)
    result = subprocess.run([opener, name], env=hutch.env | dict(PATH=str(tmp_path)), stderr=PIPE)
    assert result.returncode == 1 and outcome in result.stderr.decode()
