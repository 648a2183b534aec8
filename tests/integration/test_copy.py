"""Both ends of a copy, with no VM: against each other, and the host's against a liar."""

import os
import random
import socket
import stat
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.agent import MAGIC, PAYLOAD_MAX, Frame, Tree, entry, frame, words
from harness.liar import STARTED, SUCCESS
from harness.monitor import DEADLINE_S, wait_until
from harness.peers import COPY

DATA = random.Random(3).randbytes(3 << 20)
END = frame(Tree.END)


def run(listener, direction, *arguments, prefix=()):
    return subprocess.run([*prefix, COPY, listener.path, direction, *arguments], text=True,
                          capture_output=True, timeout=DEADLINE_S)


@pytest.fixture(params=["in", "out"])
def copy(request, local_agent):
    return lambda *paths, **options: run(local_agent, request.param, *paths, **options)


def describe(top):
    """All that a copy keeps, of all that is below a directory."""
    def entry(path):
        status = path.lstat()
        contents = (os.readlink(path) if path.is_symlink() else
                    path.read_bytes() if path.is_file() else None)
        return stat.filemode(status.st_mode), status.st_mtime_ns, contents

    return {str(path.relative_to(top)): entry(path) for path in top.rglob("*")}


def test_tree_arrives_with_names_modes_times_and_links(copy, tmp_path):
    source = tmp_path / "source"
    (source / "read-only/empty").mkdir(parents=True)
    for name in (b"\xff\n \x1b*", b"-", b"n" * 255, b"..."):
        (source / os.fsdecode(name)).write_bytes(name)
    (source / "read-only/big").write_bytes(DATA)
    (source / "nothing").touch()
    os.link(source / "read-only/big", source / "twin")
    (source / "dangling").symlink_to("/no/where")
    (source / "loop").symlink_to(".")
    for name, mode in {"read-only": 0o555, "read-only/empty": 0o1777, "nothing": 0o411}.items():
        (source / name).chmod(mode)
    for n, path in enumerate([source, *source.rglob("*")]):
        os.utime(path, ns=(0, (n - 1) * 10**17 + 123), follow_symlinks=False)

    done = copy(source, tmp_path / "copy")
    assert (done.stdout.split(), done.stderr) == (["3", "6", "3", "0", str(len(DATA) + 264)], "")
    assert describe(tmp_path / "copy") == describe(source)
    assert (tmp_path / "copy").stat().st_mtime_ns == source.stat().st_mtime_ns
    assert (tmp_path / "copy/twin").samefile(tmp_path / "copy/read-only/big")


def test_tree_may_be_deeper_than_any_path_and_the_limit_on_descriptors(copy, tmp_path):
    def descend(top, make):
        fd = os.open(top, os.O_RDONLY)
        for _ in range(1500):
            if make:
                os.mkdir("directory", dir_fd=fd)
            fd, above = os.open("directory", os.O_RDONLY, dir_fd=fd), fd
            os.close(above)
        return fd

    (tmp_path / "source").mkdir()
    try:
        bottom = descend(tmp_path / "source", make=True)
        os.close(os.open("one", os.O_CREAT, dir_fd=bottom))
        os.link("one", "two", src_dir_fd=bottom, dst_dir_fd=bottom)
        os.close(bottom)
        done = copy(tmp_path / "source", tmp_path / "copy", prefix=["prlimit", "--nofile=64:"])
        assert done.stderr == ""
        bottom = descend(tmp_path / "copy", make=False)
        assert os.stat("two", dir_fd=bottom).st_nlink == 2
        os.close(bottom)
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "source", tmp_path / "copy"], check=True)


def test_holes_stay_holes(copy, tmp_path):
    with open(tmp_path / "source", "wb") as file:
        file.seek(5 << 30)
        file.write(b"island")
        file.truncate(9 << 30)
    assert copy(tmp_path / "source", tmp_path / "copy").stderr == ""
    with open(tmp_path / "copy", "rb") as file:
        assert os.pread(file.fileno(), 8, (5 << 30) - 1) == b"\0island\0"
        status = os.fstat(file.fileno())
    assert status.st_size == 9 << 30 and status.st_blocks < 1000


def test_file_that_does_not_know_its_size_is_read_to_its_end(copy, tmp_path):
    assert copy("/proc/version", tmp_path).stderr == ""
    assert (tmp_path / "version").read_text() == Path("/proc/version").read_text()


def test_memory_does_not_grow_with_the_file(copy, local_agent, tmp_path):
    limit = f"--data={4 << 20}"
    (tmp_path / "source").write_bytes(DATA * 10)
    subprocess.run(["prlimit", limit, f"--pid={local_agent.process.pid}"], check=True)
    assert copy(tmp_path / "source", tmp_path / "copy", prefix=["prlimit", limit]).stderr == ""
    assert (tmp_path / "copy").read_bytes() == DATA * 10


@pytest.fixture
def places(tmp_path):
    for directory in ("from/dir", "to/dir"):
        (tmp_path / directory).mkdir(parents=True)
    for name in ("from/file", "from/dir/inner"):
        (tmp_path / name).write_text("new")
    (tmp_path / "to/file").write_text("old")
    (tmp_path / "from/link").symlink_to("dir")
    (tmp_path / "to/link").symlink_to("dir")
    os.mkfifo(tmp_path / "to/fifo")
    return tmp_path


@pytest.mark.parametrize("source, destination, result", [
    ("file", "new", "new"),
    ("file", "file", "file"),
    ("file", "dir", "dir/file"),
    ("file", "dir/", "dir/file"),
    ("file", "link/", "dir/file"),
    ("dir", "new", "new/inner"),
    ("dir", "new/", "new/inner"),
    ("dir/.", "new/.", "new/inner"),
    ("dir", "dir", "dir/dir/inner"),
    ("dir/", "dir", "dir/dir/inner"),
    ("dir/.", "dir", "dir/inner"),
    ("dir", ".", "dir/inner"),
    ("dir/..", "dir", "dir/file"),
    ("link/", "new", "new/inner"),
])
def test_destination_is_found_as_docker_finds_it(copy, places, source, destination, result):
    assert copy(f"{places}/from/{source}", f"{places}/to/{destination}").stderr == ""
    assert (places / "to" / result).read_text() == "new"


@pytest.mark.parametrize("source, destination, cause", [
    ("missing", "new", "missing: No such file"),
    ("file/", "new", "Not a directory"),
    ("../to/fifo", "new", "not a file, a directory or a link"),
    ("file", "new/", "there is no directory"),
    ("file", "file/", "there is no directory"),
    ("file", "missing/new", "missing: create it first"),
    ("dir", "missing/new", "missing: create it first"),
    ("dir", "file", "cannot put a directory in the place of"),
    ("file", "fifo", "cannot put a file in the place of"),
    pytest.param("file", "n" * 256, "too long", id="long name"),
])
def test_impossible_copy_is_explained_and_changes_nothing(copy, places, source, destination, cause):
    before = describe(places)
    done = copy(f"{places}/from/{source}", f"{places}/to/{destination}")
    assert done.returncode == 1 and cause in done.stderr
    assert describe(places) == before


def test_link_is_copied_and_not_followed(copy, places):
    assert copy(places / "from/link", places / "to/new").stderr == ""
    assert os.readlink(places / "to/new") == "dir"


def test_link_as_the_destination_is_followed_only_in_the_guest(local_agent, places):
    paths = places / "from/file", places / "to/link"
    assert "is a symbolic link" in run(local_agent, "out", *paths).stderr
    assert not (places / "to/dir/file").exists()
    assert run(local_agent, "in", *paths).stderr == ""
    assert (places / "to/dir/file").exists()


def test_special_files_are_left_out_and_counted(copy, places):
    assert copy(places / "to", places / "new").stdout.split()[3] == "1"
    assert sorted(os.listdir(places / "new")) == ["dir", "file", "link"]


def test_unknown_owner_is_refused(local_agent, places):
    done = run(local_agent, "in", places / "from", places / "new", "no-such-user")
    assert "in the sandbox: there is no user no-such-user" in done.stderr


def test_failure_midway_is_reported_at_once_and_keeps_the_old_file(local_agent, places):
    (places / "from/file").write_bytes(DATA * 10)
    subprocess.run(["prlimit", "--fsize=1000000", f"--pid={local_agent.process.pid}"], check=True)
    before = describe(places)
    done = run(local_agent, "in", places / "from/file", places / "to/file")
    assert "in the sandbox: cannot write" in done.stderr and "File too large" in done.stderr
    assert describe(places) == before


def file(name=b"", **options):
    return entry(Tree.FILE, name, **options) + frame(Tree.DATA, b"evil") + END


TOP = entry(Tree.DIRECTORY, mode=0o777)


def test_agent_serves_during_a_copy_and_forgets_one_that_is_abandoned(local_agent, places):
    before = describe(places)
    with local_agent.spawn(["cat"]) as earlier, local_agent.session() as session:
        session.send(Frame.COPY_IN, bytes(places / "to/file") + b"\0file\0")
        session.step()
        session.socket.sendall(entry(Tree.FILE) + frame(Tree.DATA, b"half"))
        assert earlier.communicate(b"served").stdout == b"served"
    wait_until(lambda: not Path(f"/proc/{session.pid}").exists(), "the copy to end")
    assert describe(places) == before


def hear(liar, said, destination):
    with subprocess.Popen([COPY, liar.path, "out", "/source/.", destination], stdout=PIPE,
                          stderr=PIPE) as process:
        with liar.socket.accept()[0] as stream:
            stream.sendall(said)
            stream.shutdown(socket.SHUT_WR)
            stderr = process.communicate(timeout=DEADLINE_S)[1]
    return process.returncode, stderr


@pytest.fixture
def victim(tmp_path):
    """A destination that has links to what is outside it. None of that may change."""
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir(0o700)
    outside.mkdir()
    (outside / "secret").write_text("secret")
    (inside / "door").symlink_to(outside)
    (inside / "window").symlink_to(outside / "secret")
    os.link(outside / "secret", inside / "twin")
    before = describe(outside)
    yield inside
    assert describe(outside) == before and (outside / "secret").stat().st_nlink <= 2
    assert sorted(os.listdir(tmp_path)) == ["inside", "outside"]
    assert stat.S_IMODE(inside.stat().st_mode) == 0o700
    assert not list(inside.glob(".hutch-*"))


LIES = {
    "top with a name": entry(Tree.DIRECTORY, b"..") + file(b"x"),
    "top that is a hard link": entry(Tree.HARD_LINK, link="x"),
    "top that replaces the destination": entry(Tree.SYMLINK, link="/"),
    "parent": TOP + entry(Tree.DIRECTORY, b"..") + file(b"x") + END,
    "self": TOP + entry(Tree.DIRECTORY, b".") + END,
    "no name": TOP + file(b""),
    "path": TOP + file(b"../outside/secret"),
    "path through a link": TOP + file(b"door/secret"),
    "name with a NUL": TOP + file(b"x\0y"),
    "long name": TOP + file(b"x" * 256),
    "old link as a directory": TOP + entry(Tree.DIRECTORY, b"door") + file(b"x") + END,
    "planted link as a directory": (TOP + entry(Tree.SYMLINK, b"new", "../outside")
                                    + entry(Tree.DIRECTORY, b"new") + file(b"x") + END),
    "hard link upwards": TOP + entry(Tree.HARD_LINK, b"x", "../outside/secret"),
    "hard link from the root": (TOP + file(b"own", mode=1 << 16)
                                + entry(Tree.HARD_LINK, b"x", "/own")),
    "hard link through a link": TOP + entry(Tree.HARD_LINK, b"x", "door/secret"),
    "hard link to a link": TOP + entry(Tree.HARD_LINK, b"x", "window"),
    "hard link to a file that was there": TOP + entry(Tree.HARD_LINK, b"x", "twin"),
    "link with no text": TOP + entry(Tree.SYMLINK, b"x"),
    "time that is none": TOP + file(b"x", nanoseconds=10**9),
    "hole that wraps": TOP + entry(Tree.FILE, b"x") + frame(Tree.HOLE, b"\xff" * 8) + END,
    "data with no file": TOP + frame(Tree.DATA, b"x"),
    "short entry": TOP + frame(Tree.FILE, b"x"),
    "oversized frame": TOP + words(Tree.DATA, PAYLOAD_MAX + 1),
    "success too soon": TOP + entry(Tree.FILE, b"twin") + SUCCESS,
}


@pytest.mark.parametrize("lie", LIES)
def test_hostile_stream_is_refused_and_reaches_nothing_outside(liar, victim, lie):
    code, stderr = hear(liar, STARTED + LIES[lie] + END + SUCCESS, victim)
    assert code == 1 and stderr.startswith(b"copy: ")
    assert not (victim / "x").exists() and (victim / "twin").read_text() == "secret"


def test_file_replaces_a_link_and_is_not_written_through_it(liar, victim):
    said = (TOP + file(b"window") + file(b"twin")
            + entry(Tree.SYMLINK, b"new", "../outside/secret") + file(b"new") + END)
    assert hear(liar, STARTED + said + SUCCESS, victim) == (0, b"")
    assert {(victim / name).read_text() for name in ("window", "twin", "new")} == {"evil"}


def test_guest_makes_no_device_and_no_set_id_file(liar, victim):
    said = (TOP + file(b"file", mode=stat.S_IFCHR | 0o6755)
            + entry(Tree.SPECIAL, b"device", mode=stat.S_IFBLK | 0o666)
            + entry(Tree.DIRECTORY, b"dir", mode=0o6755) + END + END)
    assert hear(liar, STARTED + said + SUCCESS, victim) == (0, b"")
    modes = {name: mode for name, (mode, *_) in describe(victim).items()}
    assert (modes["file"], modes["dir"], modes.get("device")) == ("-rwxr-xr-x", "drwxr-xr-x", None)


@pytest.mark.parametrize("said", [
    frame(Frame.FAILED, words(125) + b"\x1b[2J"),
    TOP + file(b"\x1b[2J") + entry(Tree.DIRECTORY, b"\x1b[2J"),
], ids=["message", "name"])
def test_guest_cannot_control_the_terminal(liar, victim, said):
    assert b"?[2J" in hear(liar, STARTED + said, victim)[1]


def test_stream_with_no_last_frame_is_no_success(liar, victim):
    assert hear(liar, STARTED + TOP + END, victim) == (1, b"copy: the connection ended early\n")


def test_agent_of_version_1_is_not_asked(liar, victim):
    assert b"too old" in hear(liar, frame(Frame.HELLO, MAGIC + words(1)), victim)[1]


def test_copy_that_is_killed_keeps_the_old_file_and_leaves_nothing(liar, places):
    before = describe(places)
    with subprocess.Popen([COPY, liar.path, "out", "/file", places / "to/file"]) as process:
        with liar.socket.accept()[0] as stream:
            stream.sendall(STARTED + entry(Tree.FILE) + frame(Tree.DATA, bytes(PAYLOAD_MAX)) * 50)
            process.kill()
            process.wait()
    assert describe(places) == before


@pytest.mark.parametrize("arguments, cause", [
    ("a ./b:c", "one side must be in a sandbox"),
    ("a:/x b:/y", "one side must be on the host"),
    ("a box:", "'box:' needs a path"),
    ("box:/x -", "takes no stream"),
    ("-u 1 box:/x a", "--user is for copying in"),
    ("a box:/x", "there is no sandbox 'box'"),
])
def test_command_explains_its_misuse(hutch, arguments, cause):
    assert cause in hutch.refusal("cp", *arguments.split())
