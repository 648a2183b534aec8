"""The server of a mount, against a client that is not held back by a kernel."""

import errno
import itertools
import os
import random
import socket
import stat
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness.fuse import (EXCHANGE, IN_HEADER, ROOT, SERVER, WHITEOUT, Client, Event, Op, fails,
                          populate, strings, survey)
from harness.monitor import wait_until
from harness.proc import descriptor_count, status_of

HANDLES_MAX = 8192
SOMEBODY = 4321


def test_the_server_is_confined_before_it_answers(serve, project):
    populate(project, {"only": ""})
    client = serve()
    client.stat(ROOT)
    proc = Path(f"/proc/{client.server.process.pid}")
    status = status_of(client.server.process.pid)
    assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
    assert {int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}
    assert os.listdir(proc / "root") == ["only"]
    (mount,) = (proc / "mountinfo").read_text().splitlines()
    assert {"rw", "nosuid", "nodev", "noexec"} <= set(mount.split()[5].split(","))
    for kind in "mnt", "net", "ipc", "user":
        assert os.readlink(proc / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")
    for fd in (proc / "fd").iterdir():
        if fd.is_dir():
            assert os.path.samefile(fd, fd / ".."), "a descriptor leads upwards"


@pytest.mark.parametrize("name", ["..", ".", "", "../outside", "a/b", "/"])
def test_a_name_is_one_name(serve, project, scratch, name):
    populate(project, {"a/b": "", "file": ""})
    client, before = serve(), survey(scratch)
    for place in (ROOT, name), (client.node("a"), name):
        fails(errno.EINVAL, client.lookup, *place)
        for operation in client.create, client.mkdir, client.unlink, client.rmdir:
            fails(errno.EINVAL, operation, place)
        fails(errno.EINVAL, client.link, "file", place)
        fails(errno.EINVAL, client.rename, "file", place)
        fails(errno.EINVAL, client.rename, place, "new")
    assert survey(scratch) == before


@pytest.mark.parametrize("target", ["../outside", "{scratch}/outside", "..", ".env", "inside"])
def test_a_symbolic_link_is_never_followed(serve, project, scratch, target):
    populate(project, {".env": "secret", "inside": ""})
    client, target = serve(), target.format(scratch=scratch)
    client.symlink(target, "link")
    before = {path: seen for path, seen in survey(scratch).items() if path.name != "link"}
    assert client.call(Op.READLINK, "link") == target.encode()
    assert stat.S_ISLNK(client.stat("link").mode)
    fails(errno.EACCES, client.open, "link")
    fails(errno.EACCES, client.open, "link", os.O_WRONLY | os.O_TRUNC)
    fails(errno.ENOTDIR, client.listing, "link")
    fails(errno.ENOTDIR, client.node, "link/outside")
    fails(errno.ENOTDIR, client.create, "link/new")
    fails(errno.ESTALE, client.create, "link")
    fails(errno.EINVAL, client.truncate, "link")
    fails(errno.EOPNOTSUPP, client.chmod, "link", 0o777)
    client.touch("link")
    assert before.items() <= survey(scratch).items()
    client.link("link", "second")
    assert (project / "second").is_symlink()


def test_a_directory_that_the_host_moves_out_is_out_of_reach(serve, project, scratch):
    populate(project, {"directory/file": "was inside"})
    client = serve()
    directory, file = client.node("directory"), client.node("directory/file")
    (project / "directory").rename(scratch / "moved")
    (project / "directory").symlink_to(scratch / "moved")
    fails(errno.ESTALE, client.open, file)
    fails(errno.ESTALE, client.lookup, directory, "file")
    fails(errno.ESTALE, client.create, (directory, "new"))


def repeat_while(condition, action):
    while condition():
        try:
            action()
        except OSError:
            pass


def race(meddle, attempt, has_got_through, rounds=1500):
    """
    Runs `attempt` that many times while another thread keeps running `meddle`. The two can fall
    into a step in which every attempt fails early, so it goes on until one has got through.
    """
    def run_rounds():
        counter = itertools.count()
        repeat_while(lambda: next(counter) < rounds, attempt)
        return has_got_through()

    over = threading.Event()
    thread = threading.Thread(target=repeat_while, args=(lambda: not over.is_set(), meddle))
    thread.start()
    try:
        wait_until(run_rounds, "an attempt to get through")
    finally:
        over.set()
        thread.join()


def test_a_second_sandbox_gains_nothing_by_swapping_in_a_link(serve, project):
    populate(project, {"plain/config": "plain", ".git/config": "guarded"})
    (project / "link").symlink_to(".git")
    first, second, before = serve(), serve(), survey(project / ".git")

    def attempt():
        first.chmod("plain/config", 0o600)
        first.truncate("plain/config")

    race(lambda: second.rename("plain", "link", EXCHANGE), attempt,
         lambda: (Event.WRITTEN, "plain/config") in first.server.events)
    assert survey(project / ".git") == before


def test_a_second_sandbox_gains_nothing_by_swapping_in_a_directory(serve, project):
    populate(project, {"file": "", "directory/config": "planted", ".git/modules/keep": ""})
    first, second = serve(), serve()

    def attempt():
        first.rename("file", ".git/modules/new")
        assert not (project / ".git/modules/new").is_dir()
        first.rename(".git/modules/new", "file")

    race(lambda: second.rename("file", "directory", EXCHANGE), attempt,
         lambda: (Event.RENAMED, "file", ".git/modules/new") in first.server.events)


def test_a_file_with_a_name_outside_can_be_replaced_but_not_changed(serve, project, scratch):
    os.link(scratch / "outside", project / "shared")
    client = serve()
    reading = client.open("shared")
    for change in (lambda node: client.open(node, os.O_WRONLY), client.truncate, client.touch,
                   lambda node: client.chmod(node, 0o777), lambda node: client.link(node, "more")):
        fails(errno.EROFS, change, "shared")
    client.release(client.create("new"))
    client.rename("new", "shared")
    fails(errno.ESTALE, client.open, reading[0], os.O_WRONLY)
    fails(errno.ESTALE, client.truncate, reading[0])
    fails(errno.EBADF, client.write, reading, b"x")
    assert (scratch / "outside").read_text() == "outside"


def test_links_that_the_guest_makes_stay_writable_and_others_can_be_unprotected(serve, project,
                                                                                scratch):
    os.link(scratch / "outside", project / "shared")
    client = serve("--unprotect", "shared")
    client.release(client.create("first"))
    client.link("first", "second")
    for name in "second", "shared":
        client.write(client.open(name, os.O_WRONLY | os.O_TRUNC), b"new")
    assert (project / "first").read_text() == (scratch / "outside").read_text() == "new"


def test_the_guests_own_links_do_not_excuse_one_that_the_host_adds(serve, project, scratch):
    client = serve()
    client.release(client.create("first"))
    client.link("first", "second")
    os.link(project / "first", scratch / "backup")
    fails(errno.EROFS, client.open, "first", os.O_WRONLY)
    client.unlink("second")
    fails(errno.EROFS, client.open, "first", os.O_WRONLY)
    os.unlink(scratch / "backup")
    client.release(client.open("first", os.O_WRONLY))


def test_nor_do_they_excuse_the_next_file_to_get_that_inode(serve, project, scratch):
    """ext4 and XFS hand a number out again at once."""
    client = serve()
    client.release(client.create("first"))
    client.link("first", "second")
    made = os.stat(project / "first").st_ctime_ns
    wait_until(lambda: os.utime(project) or os.stat(project).st_ctime_ns > made, "the clock's tick")
    for name in "first", "second":
        os.unlink(project / name)
    populate(project, {"stored": "text"})
    os.link(project / "stored", scratch / "store")
    fails(errno.EROFS, client.open, "stored", os.O_WRONLY)


def test_a_read_only_mount_refuses_every_change(serve, project):
    populate(project, {"file": "text", "directory/file": ""})
    client, before = serve("--read-only"), survey(project)
    for operation, *arguments in [
            (client.open, "file", os.O_WRONLY), (client.open, "file", os.O_RDWR),
            (client.open, "file", os.O_TRUNC), (client.create, "new"), (client.mkdir, "new"),
            (client.mknod, "new", stat.S_IFIFO), (client.symlink, "file", "new"),
            (client.link, "file", "new"), (client.rename, "file", "new"), (client.unlink, "file"),
            (client.rmdir, "directory"), (client.chmod, "file", 0), (client.chmod, ROOT, 0),
            (client.truncate, "file"), (client.touch, "file"),
            (client.call, Op.ACCESS, "file", struct.pack("<II", os.W_OK, 0))]:
        fails(errno.EROFS, operation, *arguments)
    file = client.open("file")
    fails(errno.EBADF, client.write, file, b"x")
    fails(errno.EBADF, client.call, Op.FALLOCATE, file[0],
          struct.pack("<3Q2I", file[1], 0, 4, 3, 0))
    assert client.read(file) == b"text"
    assert survey(project) == before
    assert os.statvfs(f"/proc/{client.server.process.pid}/root").f_flag & os.ST_RDONLY


def test_no_set_id_file_and_no_device_appears(serve, project):
    populate(project, {"old": "", "written": ""})
    for name in "old", "written":
        (project / name).chmod(0o6755)
    client = serve()
    client.create("created", 0o6755)
    client.mknod("node", stat.S_IFREG | 0o6755)
    client.mkdir("directory", 0o6755)
    client.chmod(client.create("changed")[0], 0o6755)
    client.write(client.open("written", os.O_WRONLY), b"x")
    fails(errno.EPERM, client.link, "old", "linked")
    for kind in stat.S_IFCHR, stat.S_IFBLK:
        fails(errno.EPERM, client.mknod, "device", kind | 0o666, 0)
    fails(errno.EINVAL, client.rename, "created", "moved", WHITEOUT)
    fails(errno.ENOSYS, client.call, Op.SETXATTR, "created",
          struct.pack("<II", 4, 0) + strings("security.capability") + bytes(4))
    modes = {path.name: stat.S_IMODE(path.lstat().st_mode) for path in project.iterdir()}
    assert modes == dict.fromkeys(["created", "node", "directory", "changed", "written"],
                                  0o755) | {"old": 0o6755}


def test_the_hosts_pipes_and_sockets_cannot_be_opened(serve, project):
    os.mkfifo(project / "pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(project / "socket"))
    client = serve()
    for name, flags in itertools.product(["pipe", "socket"], [os.O_RDONLY, os.O_RDWR]):
        fails(errno.EACCES, client.open, name, flags)


@pytest.mark.parametrize("started_by", ["the owner", "root"])
def test_new_files_are_the_owners_and_appear_as_the_callers(serve, project, started_by):
    owner, user = os.geteuid(), None
    if owner == 0:
        owner, user = SOMEBODY, SOMEBODY if started_by == "the owner" else None
        os.chown(project, owner, owner)
    client = serve(user=user)
    client.uid, client.gid = 1000, 100
    client.create("file")
    client.mkdir("directory")
    client.chown("file", 7)
    assert {path.stat().st_uid for path in project.iterdir()} == {owner}
    for node in ROOT, "file", "directory":
        assert (client.stat(node).uid, client.stat(node).gid) == (1000, 100)


def test_a_directory_that_has_become_a_link_is_not_served(project, scratch):
    (project / "sub").symlink_to(scratch)
    with socket.socket(socket.AF_UNIX) as listener:
        result = subprocess.run([SERVER, "--directory", project / "sub"], stdin=listener,
                                capture_output=True, text=True)
    assert result.returncode == 1 and "a symbolic link has taken its place" in result.stderr


def test_the_root_directory_can_be_served_and_the_mounts_in_it_are_read_only_too(serve, scratch):
    client = serve("--read-only", directory="/")
    assert client.contents(f"{scratch}/outside") == b"outside"
    mounts = Path(f"/proc/{client.server.process.pid}/mountinfo").read_text().splitlines()
    assert len(mounts) > 1 and all(it.split()[5].startswith("ro,nosuid,nodev") for it in mounts)


def test_each_change_is_reported(serve):
    client = serve()
    client.mkdir("directory")
    file = client.create("directory/new")
    client.write(file, b"one")
    client.write(file, b"two")
    client.release(file)
    client.contents("directory/new")
    client.open("directory/new", os.O_RDWR)
    client.rename("directory/new", "line\nbreak")
    client.chmod("line\nbreak", 0o755)
    client.link("line\nbreak", "alias")
    client.symlink("anywhere", "link")
    client.unlink("link")
    client.rmdir("directory")
    fails(errno.EACCES, client.create, ".env")
    fails(errno.ENOENT, client.unlink, "missing")
    assert client.server.events == [
        (Event.CREATED, "directory"), (Event.CREATED, "directory/new"),
        (Event.WRITTEN, "directory/new"), (Event.RENAMED, "directory/new", "line\nbreak"),
        (Event.MODE_CHANGED, "line\nbreak"), (Event.LINKED, "line\nbreak", "alias"),
        (Event.CREATED, "link"), (Event.REMOVED, "link"),
        (Event.REMOVED, "directory"), (Event.REFUSED_HIDDEN, ".env")]


def test_the_oldest_nodes_are_dropped_but_no_directory_or_open_file_for_a_file(serve, project):
    populate(project, {"directory/open": "text"} | {str(number): "" for number in range(100)})
    client = serve("--nodes", "10")
    directory, file = client.node("directory"), client.open("directory/open")
    nodes = [client.node(str(number)) for number in range(100)]
    for node in nodes[:90]:
        fails(errno.ESTALE, client.stat, node)
    for node in directory, *nodes[90:]:
        client.stat(node)
    assert client.read(file) == b"text"
    assert client.node("0") not in nodes


def test_handles_are_bounded_and_end_with_their_connection(serve, project):
    populate(project, {"file": ""})
    client, opened = serve(), []
    node = client.node("file")
    with pytest.raises(OSError) as caught:
        while len(opened) <= HANDLES_MAX:
            opened.append(client.open(node))
    assert caught.value.errno in (errno.ENFILE, errno.EMFILE)
    client.release(opened.pop())
    client.open(node)
    client.close()

    again = Client(client.server)
    fails(errno.ESTALE, again.read, opened[0])
    assert descriptor_count(client.server.process.pid) < 10
    again.close()


@pytest.mark.parametrize("length", [0, IN_HEADER.size - 1, 1 << 20, (1 << 32) - 1])
def test_a_bad_length_ends_only_that_connection(serve, length):
    client = serve()
    client.socket.sendall(IN_HEADER.pack(length, Op.GETATTR, 2, ROOT, 0, 0, 0, 0))
    assert client.reader.read() == b""
    again = Client(client.server)
    assert stat.S_ISDIR(again.stat(ROOT).mode)
    again.close()


def test_random_requests_stay_within_the_filter_and_the_rules(serve, project, scratch):
    populate(project, {"a/b": "text", ".env": "secret", ".git/config": "", ".git/hooks/x": ""})
    client, chance = serve(), random.Random(1)
    guarded = {path: seen for path, seen in survey(scratch).items()
               if path.name in ("outside", ".env", "config", "hooks", "x")}
    numbers = [ROOT, *map(client.node, ["a", ".git", ".git/config", ".git/hooks"]),
               *client.open("a/b", os.O_RDWR), *client.open(".git/config"), 0, 1, 2, 0o106755,
               (1 << 63) - 1, (1 << 64) - 1]
    names = ["a", "b", "..", ".env", ".git", "config", "hooks", "x", "n" * 256]
    answered = set()
    for _ in range(20000):
        op = chance.choice([op for op in range(53) if op not in (2, 18, 29, 36, 42, 43)])
        body = b"".join(struct.pack("<Q", chance.choice(numbers))
                        for _ in range(chance.choice([0, 1, 2, 3, 5, 11])))
        try:
            reply = client.call(op, chance.choice(numbers[:9]),
                                body + strings(*chance.choices(names, k=chance.randrange(3))))
        except OSError as error:
            assert error.errno, "the connection is stuck"
            continue
        assert b"secret" not in reply
        answered.add(op)
    assert len(answered) > 15
    assert {path: (seen.st_mode, seen.st_ino, seen.st_nlink, seen.st_mtime_ns)
            for path in guarded for seen in [path.lstat()]
            } == {path: seen[:4] for path, seen in guarded.items()}
