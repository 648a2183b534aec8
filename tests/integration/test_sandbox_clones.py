"""hutch snapshot, hutch fork, and the cache of booted guests."""

import json
import os
import shutil
import signal
import time

import pytest

from harness.hutch import Hutch
from harness.monitor import DEADLINE_S, wait_until

pytestmark = pytest.mark.linux

# A process with a secret that is only in its memory, and a file that is only in the page cache.
PREPARE = """
    mkfifo /tmp/ask /tmp/tell
    (secret=$RANDOM$RANDOM; while read _ </tmp/ask; do echo $secret >/tmp/tell; done) >&- 2>&- &
    echo shared >/story
"""
ASK = "echo >/tmp/ask; cat /tmp/tell"
FROM_DISK = "sync; echo 3 >/proc/sys/vm/drop_caches; cat /story"


def layer_inodes(hutch):
    return {path.stat().st_ino for path in hutch.home.rglob("*.layer")}


def test_children_go_on_from_one_instant_each_on_its_own_and_outlive_their_parent(hutch):
    hutch.check("create", "--name", "base", "--label", "job=1",
                *(f"--label=long{number}={'x' * 100000}" for number in range(2)))
    hutch.sh("base", PREPARE)
    secret = hutch.sh("base", f"date -s 2001-01-01 >/dev/null; {ASK}")
    with hutch.start("exec", "-i", "base", "cat", stdin=-1) as cat:
        children = hutch.check("fork", "base", "--count", "2").split()
        assert cat.communicate(b"carries on", DEADLINE_S) == (b"carries on", b"")
    assert hutch.sh("base", f"echo base >>/story; {FROM_DISK}") == "shared\nbase"
    hutch.check("rm", "base")
    assert set(hutch.check("ls", "-q", "--label", "job=1").split()) == set(children)

    draws = set()
    for child in children:
        before = int(time.time())
        name, now, draw, told, *story = hutch.sh(child, f"""
            hostname; date +%s; head -c 16 /dev/urandom | md5sum; {ASK}
            hostname >>/story; {FROM_DISK}""").splitlines()
        assert (name, told, story) == (child, secret, ["shared", child])
        assert before - 2 <= int(now) <= time.time() + 2
        assert hutch.inspect(child)["parent"] == "base"
        draws.add(draw)
    assert len(draws) == 2


def test_snapshot_outlives_its_sandbox_and_what_is_made_from_it_outlives_it(hutch):
    hutch.check("create", "--name", "base")
    cached = {path.stat().st_ino for path in hutch.home.glob("cache/*/*.layer")}
    hutch.sh("base", PREPARE + "sync")
    secret = hutch.sh("base", ASK)
    hutch.check("pause", "base")
    hutch.check("snapshot", "base", "ready")
    assert hutch.states() == {"base": "paused"}
    assert "named 'ready' already" in hutch.refusal("snapshot", "base", "ready")
    hutch.check("rm", "base")

    (listed,) = json.loads(hutch.check("snapshots", "ls", "--json"))
    assert (listed["name"], listed["sandbox"], listed["layers"]) == ("ready", "base", 2)
    assert "--memory differs" in hutch.refusal("create", "--snapshot", "ready", "--memory", "1G")
    assert hutch.check("run", "--snapshot", "ready", "sh", "-c", f"rm /story; {ASK}") == secret
    hutch.check("snapshots", "merge", "ready")
    assert json.loads(hutch.check("snapshots", "describe", "ready"))["layers"] == 1

    hutch.check("create", "--name", "heir", "--snapshot", "ready")
    (hutch.home / "snapshots/ready/state").unlink()
    (hutch.home / "snapshots/ready/state").write_bytes(b"damaged")
    assert "; --cold boots the snapshot's disk" in hutch.refusal("create", "--snapshot", "ready")
    hutch.check("snapshots", "rm", "ready")
    assert hutch.sh("heir", f"{ASK}; {FROM_DISK}") == f"{secret}\nshared"
    hutch.check("stop", "heir")
    hutch.check("start", "heir")
    assert hutch.sh("heir", "cat /story") == "shared"
    hutch.check("rm", "heir")
    assert layer_inodes(hutch) == cached


def test_sandbox_with_too_many_layers_merges_them_and_keeps_its_processes(hutch):
    hutch.env["HUTCH_LAYERS_MAX"] = "3"
    hutch.check("create", "--name", "base")
    hutch.sh("base", PREPARE)
    secret = hutch.sh("base", ASK)
    for number in range(2):
        hutch.sh("base", f"echo {number} >>/story; sync")
        hutch.check("snapshot", "base", f"s{number}")
    assert hutch.inspect("base")["layers"] == 3
    assert hutch.sh("base", f"{ASK}; {FROM_DISK}").split() == [secret, "shared", "0", "1"]
    assert [record for record in hutch.audit("base", "process") if FROM_DISK in record["argv"][-1]]
    assert not hutch.audit("base", "loss", "untraced")
    assert hutch.check("run", "--snapshot", "s0", "sh", "-c", FROM_DISK) == "shared\n0"

    (hutch.home / "sandboxes/base/root.img").unlink()
    assert "could not go on after a merge" in hutch.refusal("snapshot", "base", "s2")
    wait_until(lambda: hutch.states() == {"base": "stopped"}, "the sandbox to stop")
    assert "could not go on after a merge" in hutch.inspect("base")["stop_reason"]


def test_keeper_killed_during_a_snapshot_leaves_no_snapshot_and_a_whole_disk(hutch):
    hutch.check("create", "--name", "base")
    hutch.sh("base", "echo synced >/story; sync; head -c 30m /dev/zero | tr '\\0' x >/dev/shm/fill")
    facts = hutch.inspect("base")
    top = hutch.home / "sandboxes/base/3-3.layer"
    with hutch.start("snapshot", "base", "cut") as command:
        wait_until(lambda: top.exists() and top.stat().st_size, "the new layer")
        os.kill(facts["keeper_pid"], signal.SIGKILL)
        assert command.wait(DEADLINE_S) == 125
    assert hutch.check("snapshots", "ls", "-q") == ""
    hutch.check("start", "base")
    assert hutch.sh("base", "cat /story") == "synced"


class TestCache:
    @pytest.fixture(scope="class")
    def hutch(self):
        with Hutch() as hutch:
            hutch.install()
            yield hutch
            hutch.assert_nothing_left()

    def boot(self, hutch, *options):
        """The times in the kernel's first messages, which are the same only after one boot."""
        return hutch.check("run", "--memory", "64M", *options, "sh", "-c",
                           "dmesg | sed '/Run .init/q' | md5sum")

    def test_second_run_is_restored_and_a_cold_one_is_not(self, hutch):
        assert self.boot(hutch) == self.boot(hutch) != self.boot(hutch, "--cold")

    def test_changed_kernel_is_booted(self, hutch):
        before = self.boot(hutch)
        kernel = hutch.directory / "lib/hutch/guest/vmlinux"
        shutil.copy(kernel, kernel.with_suffix(".new")).rename(kernel)
        (stale,) = hutch.home.glob("cache/boot-*")
        assert self.boot(hutch) != before
        shutil.rmtree(stale)

    def test_damaged_entry_is_replaced(self, hutch):
        before = self.boot(hutch)
        (memory,) = hutch.home.glob("cache/boot-*/memory")
        memory.chmod(0o600)
        with memory.open("r+b") as file:
            file.seek(16 << 20)
            file.write(bytes(8 << 20))
        assert before != self.boot(hutch) == self.boot(hutch)

    def test_entry_that_looks_whole_but_does_not_load_falls_back_to_a_boot(self, hutch):
        before = self.boot(hutch)
        (state,) = hutch.home.glob("cache/boot-*/state")
        times = state.stat()
        state.chmod(0o644)
        state.write_bytes(bytes(times.st_size))
        os.utime(state, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert self.boot(hutch) != before
