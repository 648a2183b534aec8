"""What a guest's root does to its own sandbox stays there, and the limit that it hit is named."""

import os
import signal
from pathlib import Path

import pytest

from harness.jail import ORDINARY_USER, user_with_kvm
from harness.monitor import DEADLINE_S, wait_until
from harness.proc import status_number, status_of

pytestmark = pytest.mark.linux

CGROUPS = Path("/sys/fs/cgroup")


def anonymous_kib(pid):
    return status_number(pid, "RssAnon")


@pytest.fixture(scope="module")
def small(module_hutch):
    module_hutch.check("create", "--name", "small", "--memory", "128M", "--disk", "16M")
    return module_hutch


def test_full_disk_is_named_and_takes_no_more_of_the_host(small):
    done = small("exec", "small", "sh", "-c", "yes >/fill; code=$?; sync; exit $code")
    assert done.returncode == 1 and b"disk is full: raise --disk from 16M" in done.stderr
    assert [record["limit"] for record in small.audit("small", "limit")] == ["disk"]
    small.sh("small", "rm /fill; echo fits >/small")
    assert small("exec", "small", "dd", "if=/dev/zero", "of=/dev/vdb", "seek=32768",
                 "count=1").returncode == 1
    assert 4 << 20 < small.inspect("small")["disk_used_bytes"] < 17 << 20


def test_fork_bomb_is_named_and_can_be_killed(small):
    done = small("exec", "small", "sh", "-c", "while sleep 1000 & do :; done 2>&-")
    assert done.returncode and b"hutch: the " in done.stderr and b"--memory" in done.stderr
    wait_until(lambda: small("exec", "small", "killall", "sleep").returncode == 1, "them to go")
    assert small.sh("small", "hostname") == "small"


def test_endless_output_that_nobody_reads_is_not_stored_and_can_be_timed_out(small):
    with small.start("exec", "--timeout", "3s", "small", "yes") as command:
        assert command.stdout.read(2) == b"y\n"
        assert small.sh("small", "hostname") == "small"
        assert command.wait(DEADLINE_S) == 124
        assert len(command.stdout.read()) < 1 << 20


def test_memory_that_the_guest_frees_returns_to_the_host(small):
    pid = small.inspect("small")["monitor_pid"]
    small.sh("small", "mount -t tmpfs -o size=100% none /mnt; dd if=/dev/zero of=/mnt/x bs=1M "
                      "count=64 2>&-")
    filled = anonymous_kib(pid)
    assert filled > 64 << 10
    small.sh("small", "umount /mnt")
    wait_until(lambda: anonymous_kib(pid) < filled - (24 << 10), "the memory to return")


@pytest.mark.lab
def test_each_of_roots_monitors_has_a_uid_of_its_own(small):
    child = small.check("fork", "small")
    ids = [status_of(pid)[field] for pid in small.monitors() for field in ("Uid", "Gid")]
    assert len(ids) == 4 and len({number for group in ids for number in group} - {"0"}) == 2
    small.check("rm", child)


@pytest.mark.lab
def test_user_with_a_delegated_cgroup_gets_limits_beside_it_which_go_even_after_a_kill(hutch):
    delegated, shell = CGROUPS / "user", CGROUPS / "user/shell"
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    shell.mkdir(parents=True)
    for path in (delegated, *delegated.glob("cgroup.*")):
        os.chown(path, ORDINARY_USER["user"], -1)
    hutch.become(user_with_kvm())
    del hutch.env["HUTCH_CGROUP"]

    with (shell / "cgroup.procs").open("wb", buffering=0) as procs:
        hutch.check("create", "--name", "box", "--cold", "--cpus", "2", "--memory", "64M",
                    preexec_fn=lambda: procs.write(b"0"))
    facts = hutch.inspect("box")
    (cgroup,) = delegated.glob("hutch-*")
    assert (cgroup / "cgroup.procs").read_text().split() == [str(facts["monitor_pid"])]
    assert (cgroup / "cpu.max").read_text() == "200000 100000\n"
    assert (cgroup / "pids.max").read_text() == "36\n"
    # The lab's /tmp is a tmpfs, so the disk and a snapshot may be memory too.
    assert int((cgroup / "memory.max").read_text()) == (3 * 64 + 256 + 10240) << 20

    os.kill(facts["keeper_pid"], signal.SIGKILL)
    hutch.check("rm", "box")
    assert not cgroup.exists()
    wait_until(lambda: not (shell / "cgroup.procs").read_text(), "the keeper to go")
    shell.rmdir()
    delegated.rmdir()
