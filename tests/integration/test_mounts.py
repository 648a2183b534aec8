"""--mount from end to end. test_files_*.py hold the server and the relay to their details."""

import fcntl
import os
import tempfile
from pathlib import Path

import pytest

from harness.fuse import populate
from harness.jail import GID, UID, user_with_kvm
from harness.monitor import wait_until
from harness.proc import children_of


@pytest.mark.parametrize("options, cause", [
    ("--mount .", "write it as HOST:GUEST"),
    ("--mount :/src", "write it as HOST:GUEST"),
    ("--mount .:src", "must be absolute"),
    ("--mount .:/src:rx", "must be absolute"),
    ("--mount .:/a/../b", "cannot hold '..'"),
    ("--mount .://", "the guest needs its own /:"),
    ("--mount .:/dev/", "the guest needs its own /dev"),
    ("--mount missing:/src", "cannot find missing: No such file"),
    ("--mount ../outside:/src", "is not a directory"),
    ("--mount .:/src --mount .:/src/.:ro", "another mount is at /src"),
    ("--mount .:/src --hide /src/key", "--hide '/src/key': a glob is relative"),
    ("--protect key", "--protect is about what --mount shares"),
], ids=lambda text: text[:24])
def test_a_mistake_is_refused_with_its_cause(hutch, project, options, cause):
    assert cause in hutch.refusal("run", *options.split(), "--", "true", cwd=project)


def test_too_wide_a_directory_needs_an_override(hutch, scratch):
    home = scratch / "users/me"
    home.mkdir(parents=True)
    (scratch / "link").symlink_to(home)
    (hutch.home / "images").mkdir(parents=True)
    hutch.env["HOME"] = str(home)
    for host, cause in [("/", "every file"), ("/tmp/..", "every file"), (home, "home directory"),
                        (scratch / "link", "home directory"), (home.parent, "home directory"),
                        (hutch.home, "hutch's own"), (hutch.directory, "hutch's own"),
                        (hutch.home / "images", "hutch's own")]:
        options = ["create", "--snapshot", "none", "--mount", f"{host}:/src:ro"]
        message = hutch.refusal(*options)
        assert cause in message and "--force-mount" in message
        assert "--force-mount" not in hutch.refusal(*options, "--force-mount")


@pytest.fixture(scope="module")
def top():
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as name:
        populate(Path(name), {"a: project/.env": "secret", "a: project/key.pem": "secret",
                              "a: project/sub/file": "text", "data/file": "data",
                              "a: project/[vendor]/file": ""})
        (Path(name) / "a: project/.git").mkdir()
        yield Path(name)


@pytest.fixture(scope="module")
def src(top):
    return top / "a: project"


@pytest.fixture(scope="module")
def box(module_hutch, top, src):
    module_hutch.check("create", "--name", "box", "--memory", "128M", "--mount", ".:/src",
                       "--mount", "../data:/src/data:ro", "--hide", "*.pem",
                       "--mount", "[vendor]:/src/[vendor]:ro", "--unhide", ".env.example", cwd=src)
    return module_hutch


def servers(hutch, name):
    keeper = hutch.inspect(name)["keeper_pid"]
    return [Path(f"/proc/{pid}") for pid in children_of(keeper, "hutch-files")]


@pytest.mark.linux
class TestSandbox:
    def test_changes_are_live_in_both_directions(self, box, src):
        (src / "live").write_text("host")
        assert box.sh("box", "cd /src; cat live; sed -i s/host/guest/ live") == "host"
        assert (src / "live").read_text() == "guest"

    def test_root_meets_the_rules_and_is_told_the_overrides(self, box, top):
        done = box("exec", "box", "--", "sh", "-c", """
            cd /src; mount -o remount,rw data && echo remounted; ln -s ../data/file up
            cat .env key.pem up; touch data/new .env.new .git/config; mknod null c 1 3""")
        assert done.stdout == b"remounted\n"
        for line in ["data/new: Read-only file system", "null: Operation not permitted",
                     "hutch: /src/.env.new is a hidden name: --unhide",
                     "hutch: /src/.git/config is protected: --unprotect"]:
            assert line in done.stderr.decode()
        assert os.listdir(top / "data") == ["file"]

    def test_a_read_only_part_stays_so_when_root_unmounts_it(self, box, src):
        done = box("exec", "box", "--", "sh", "-c", """
            cd /src; umount '[vendor]' && ls '[vendor]'; rm -r '[vendor]'; mv '[vendor]' moved
            mkdir v""")
        assert (done.returncode, done.stdout) == (0, b"file\n")
        assert os.listdir(src / "[vendor]") == ["file"]

    def test_a_server_holds_nothing_of_the_keepers(self, box):
        found = servers(box, "box")
        assert len(found) == 3
        for proc in found:
            assert "Seccomp:\t2" in (proc / "status").read_text()
            assert not (proc / "environ").read_bytes().strip(b"\0")
            targets = [os.readlink(fd) for fd in (proc / "fd").iterdir()]
            assert {it.split(":")[0] for it in targets} == {"socket", "pipe", "/"}, targets

    def test_a_fork_shares_the_directory_but_no_open_file(self, box, src):
        box.sh("box", """
            cd /src; mkfifo /tmp/go
            (exec 3>>log; read name </tmp/go; env echo $name >&3 || true; echo $name >done.$name
            ) </dev/null >/dev/null 2>&1 &
            until test -e log; do sleep 0.05; done""")
        box.check("fork", "box", "--name", "child")
        for name in "box", "child":
            assert box.sh(name, f"echo {name} >/tmp/go; cat /src/data/file; ls /src/*.pem 2>&- ||:"
                          ) == "data"
            wait_until((src / f"done.{name}").exists, "the process to write by path")
        assert (src / "log").read_text() == "box\n"
        box.check("rm", "--force", "child")

    def test_a_snapshot_gets_only_the_mounts_that_are_named_again(self, box, top, src):
        box.check("snapshot", "box", "saved")
        done = box("run", "--snapshot", "saved", "--", "sh", "-c",
                   "ls -A /src; grep -c hutch /proc/mounts")
        assert done.stdout == b"0\n" and f"add --mount {src}:/src\n" in done.stderr.decode()

        populate(top, {"other/file": "", "other/still.pem": "", "other/.env.example": ""})
        assert box.check("run", "--snapshot", "saved", "--mount", f"{top}/other:/src", "--",
                         "ls", "-A", "/src") == "file"
        assert box.sh("box", "touch /src/.env.example; cat /src/sub/file") == "text"

    def test_a_stop_lets_processes_write_and_a_start_mounts_again(self, box, top, src):
        # More reports than the pipe holds, made while the keeper waits for the guest to end.
        # With the smallest pipe, few are needed, and the guest's time to end is ample.
        for proc in servers(box, "box"):
            with open(proc / "fd/1", "wb") as pipe:
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        deep = src.joinpath(*["d" * 250] * 12)
        deep.mkdir(parents=True)
        box.sh("box", f"""
            cd /src/{deep.relative_to(src)}
            (trap 'for i in 1 2; do : >ready; done; echo bye >last; exit' TERM
             : >ready; while :; do sleep 9 & wait; done) </dev/null >/dev/null 2>&1 &
            until test -e ready; do sleep 0.05; done""")
        box.check("stop", "box")
        assert (deep / "last").read_text() == "bye\n"
        box.check("start", "box")
        assert box.sh("box", "cat /src/data/file") == "data"


@pytest.mark.lab
def test_it_needs_no_root(hutch, project):
    hutch.become(user_with_kvm())
    os.chown(project, UID, GID)
    assert hutch.check("run", "--cold", "--memory", "64M", "--mount", f"{project}:/src", "-u", "7",
                       "--", "sh", "-c", "touch /src/new; stat -c %u /src/new") == "7"
    assert (project / "new").stat().st_uid == UID
