"""The agent's mounts with no VM: this host's kernel is the client, in a mount namespace."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.agent import Frame, words
from harness.fuse import Server, populate
from harness.monitor import wait_until
from harness.peers import LocalAgent

pytestmark = [pytest.mark.host, pytest.mark.hardware]

GIT = "git -c user.name=a -c user.email=a@example.com"


class Guest(LocalAgent):
    """Its mounts are directories of its working directory, which is where commands start."""

    def __init__(self):
        super().__init__("unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0))
        self.top = self.path.parent
        self.servers = []

    def stop_servers(self):
        return all([self.servers.pop().stop() for _ in range(len(self.servers))])

    def mount(self, mounts, *options):
        """Replaces the servers, as a restore does, by those of {name: host's directory}."""
        assert self.stop_servers()
        payload = b""
        for port, (name, directory) in enumerate(mounts.items()):
            self.servers.append(Server(directory, self.top / f"vsock_{port}", *options))
            payload += words(port, "--read-only" in options) + bytes(self.top / name) + b"\0"
        result = self.request(Frame.MOUNTS, payload)
        assert result.status == 0, result.failure

    def sh(self, script):
        result = self.run(["sh", "-ec", script])
        assert result.status == 0, result.stderr.decode()
        return result.text

    def python(self, script):
        result = self.run([sys.executable, "-c", script])
        assert result.status == 0, result.stderr.decode()


@pytest.fixture
def guest(project):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this host has no /dev/fuse")
    guest = Guest()
    guest.mount({"src": project})
    yield guest
    assert all([guest.stop_servers(), guest.stop()])


def test_ordinary_tools_leave_the_same_tree_as_on_a_disk(guest, project, scratch):
    script = """
        mkdir -p a/b 'c d'; seq 200000 >a/b/big; cp -a a copy; echo more >>copy/b/big
        ln a/b/big hard; echo linked >>hard; ln -s a/b soft; mv soft/big 'c d/é'; mkfifo pipe
        sed -i s/1/one/ copy/b/big; truncate -s 100 hard; chmod 0 hard; chmod 751 hard
        fallocate -l 8192 room; dd if=copy/b/big of=sparse bs=4k seek=99 conv=fsync status=none
        cp sparse sparse2; tar cf all.tar copy; mkdir out; tar xf all.tar -C out; rm -r all.tar a
        touch -d @1000000.5 room; stat -c %y room; cp /bin/true program; ./program
        test -x program; test -w room; test ! -x room; stat -f -c %l .
        find . ! -type d -printf '%p %y %m %n %s %l\\n' | sort
        find . -type f -print0 | sort -z | xargs -0 cksum
    """
    (scratch / "disk").mkdir()
    assert guest.sh("cd src" + script) == guest.sh(f"cd {scratch}/disk" + script)
    assert (project / "sparse2").read_bytes() == (scratch / "disk/sparse").read_bytes()


def test_git_commits_and_cannot_be_configured(guest, project):
    populate(project, {"a/file": "one", ".env": "secret"})
    subprocess.run(["git", "init", "-q", project], check=True)
    assert guest.sh(f"""
        cd src; git add .; {GIT} commit -qm one; git checkout -qb other; git mv a b
        {GIT} commit -qm two; git gc -q; git status --porcelain; git ls-files""") == "b/file"
    for command in "git config core.fsmonitor evil", "git init nested":
        assert b"Read-only file system" in guest.run(f"cd src; {command}").stderr
    assert subprocess.check_output("git fsck && git log --format=%s", shell=True, cwd=project,
                                   text=True).split() == ["two", "one"]


def test_the_hosts_changes_show_at_once(guest, project):
    guest.python(f"""if True:
        import os, pathlib
        host, ours = pathlib.Path("{project}/file"), pathlib.Path("src/file")
        for round in range(50):
            assert not ours.exists()
            host.write_text("one")
            with open(ours, "rb", buffering=0) as held:
                assert held.read() == b"one"
                with open(host, "a") as file:
                    file.write(" and more")
                assert held.read() == b" and more"
            host.write_text("ONE AND MORE")
            assert ours.read_text() == "ONE AND MORE"
            host.with_name("new").write_text("two")
            host.with_name("new").rename(host)
            assert ours.stat().st_size == 3 and ours.read_text() == "two"
            assert os.listdir("src") == ["file"]
            host.unlink()""")


def test_shared_mappings_and_files_with_no_name(guest, project):
    guest.python(f"""if True:
        import mmap, os
        fd = os.open("src/mapped", os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, 1 << 20)
        with mmap.mmap(fd, 0) as memory:
            memory[-4:] = b"last"
            memory.flush()
            assert open("{project}/mapped", "rb").read()[-4:] == b"last"
            memory[:5] = b"first"
        assert open("{project}/mapped", "rb").read(5) == b"first"
        os.unlink("src/mapped")
        os.fchmod(fd, 0o600)
        os.ftruncate(fd, 2)
        assert (os.fstat(fd).st_nlink, os.pread(fd, 9, 0)) == (0, b"fi")""")


def test_large_reads_and_writes_at_once_do_not_block_each_other(guest, project):
    (project / "big").write_bytes(os.urandom(8 << 20))
    guest.sh("cd src; for i in $(seq 8); do dd if=big of=$i bs=1M status=none & done; wait")
    assert len({path.read_bytes() for path in project.iterdir()}) == 1


def test_a_tree_far_larger_than_the_table_of_nodes_works(guest, project):
    populate(project, {f"{a}/{b}/{c}": "x" for a in range(8) for b in range(8) for c in range(8)})
    guest.mount({"src": project}, "--nodes", "16")
    assert guest.sh("cd src; cat */*/* */*/* | wc -c; chmod 600 */*/*; rm -r *") == "1024"
    assert not os.listdir(project)


def test_read_only_survives_a_remount(guest, project):
    guest.mount({"src": project}, "--read-only")
    assert guest.sh("mount -i -o remount,rw src; findmnt -no VFS-OPTIONS src").startswith("rw")
    assert b"Read-only file system" in guest.run("touch src/new").stderr
    assert not os.listdir(project)


def test_after_a_restore_paths_work_and_what_was_open_is_stale(guest, project):
    populate(project, {"sub/file": "text"})
    with guest.spawn("cd src; exec 3>>sub/file; echo ready; read go; cat sub/file; "
                     "env echo more >&3") as session:
        session.wait_for(b"ready")
        guest.mount({"src": project})
        result = session.communicate(b"\n")
    assert result.stdout == b"ready\ntext" and b"Stale file handle" in result.stderr
    assert (project / "sub/file").read_text() == "text"


def test_a_request_that_a_restore_cuts_off_is_made_again(guest, project):
    populate(project, {"file": "text"})
    guest.servers[0].process.send_signal(signal.SIGSTOP)
    with guest.spawn(["cat", "src/file"]) as session:
        wait_until(lambda: "request_wait" in Path(f"/proc/{session.pid}/wchan").read_text(),
                   "cat waits for the server")
        assert guest.sh("echo the agent still answers")
        guest.mount({"src": project})
        assert session.communicate().text == "text"


def test_with_no_server_a_request_fails_in_the_end_and_a_new_server_mends_that(guest, project):
    populate(project, {"file": "text"})
    assert guest.stop_servers()
    assert b"not connected" in guest.run(["cat", "src/file"]).stderr
    guest.mount({"src": project})
    assert guest.sh("cat src/file") == "text"


def test_a_mount_that_is_not_listed_again_is_gone(guest, project, scratch):
    populate(scratch, {"other/file": "other", "project/file": "project"})
    with guest.spawn("cd src; echo ready; read go; cat file") as session:
        session.wait_for(b"ready")
        guest.mount({"elsewhere": scratch / "other"})
        result = session.communicate(b"\n")
    assert result.stdout == b"ready\n" and b"not connected" in result.stderr
    assert guest.sh("ls src; cat elsewhere/file") == "other"


def test_nested_and_unmounted_mounts_come_back(guest, project, scratch):
    populate(scratch, {"other/file": "inner"})
    for before in "true", "true", "umount src/inner src":
        guest.sh(before)
        guest.mount({"src": project, "src/inner": scratch / "other"})
        assert guest.sh("cat src/inner/file; grep -c $PWD/src /proc/self/mounts") == "inner2"


@pytest.mark.parametrize("payload, cause", [
    (b"x", "no absolute path"), (words(0, 0) + b"/x", "no absolute path"),
    (words(0, 0) + b"x\0", "no absolute path"), ((words(0, 0) + b"/x\0") * 17, "more than 16"),
    (words(0, 0) + b"/dev/null/x\0", "cannot mount on /dev/null/x: cannot create"),
], ids=range(5))
def test_a_bad_list_is_refused(guest, payload, cause):
    assert cause in guest.request(Frame.MOUNTS, payload).failure
