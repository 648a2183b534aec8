"""
Many machines and sandboxes come and go beside one that stays, with no failure and no leak. The
suite runs a handful. `./dev soak` sets HUTCH_SOAK_CYCLES, HUTCH_SOAK_LIFETIMES and HUTCH_SOAK_SEED.
"""

import contextlib
import fcntl
import os
import random
import re
import shutil
import socket
import stat
import subprocess
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.bare import BARE_KERNEL, SCRATCH, BareGuest, pattern
from harness.census import KERNEL_SLACK_KIB, PROCESS_SLACK_KIB, Census
from harness.egress import PUBLIC, own_internet
from harness.jail import GID, NEEDS_PRIVILEGE, UID, Jail
from harness.monitor import IN_LAB, VMM
from harness.snapshot import Snapshot

CYCLES = int(os.environ.get("HUTCH_SOAK_CYCLES", 4 if IN_LAB else 12))
LIFETIMES = int(os.environ.get("HUTCH_SOAK_LIFETIMES", 2))
SEED = int(os.environ.get("HUTCH_SOAK_SEED", 1))

pytestmark = NEEDS_PRIVILEGE

SECTOR, DISK_SIZE = 512, 1 << 20
KVM_CREATE_VM = 0xAE01
SO_SNDBUFFORCE = 32


@pytest.fixture
def soak(capsys):
    """Calls step(number), which returns the name of what it did. The first call only warms up."""
    def report(text):
        if "HUTCH_SOAK_CYCLES" in os.environ:
            with capsys.disabled():
                print(text, flush=True)

    def run(census, what, count, step, at_once=1):
        step(0)
        census.begin()
        start, kinds, batch = time.monotonic(), Counter(), max(count // 20, 10)
        for first in range(1, count + 1, batch):
            with ThreadPoolExecutor(at_once) as pool:
                for kind in pool.map(step, range(first, min(first + batch, count + 1))):
                    kinds[kind] += 1
                    capsys.readouterr()  # A failure is not to show the output of all before it.
            assert census.leaks() == [], f"after {kinds.total()} {what}"
            report(f"{kinds.total()} of {count} {what} in {time.monotonic() - start:.0f} s, and no "
                   f"leak. Growth in KiB: {census.growth_kib}")
        report(f"Their kinds: {dict(kinds.most_common())}")

    return run


def answers(guest, script):
    """The numbers that the guest prints for a line of commands."""
    guest.write_console(f"{script}; ram\n")
    text = guest.wait_for_console("ram:").partition("shell:")
    return [int(word, 0) for word in re.findall(r": (\w+)", (text[2] or text[0]).split("ram:")[0])]


class Machines(contextlib.ExitStack):
    """Jailed monitors that see `directory` as /pool, and one among them that stays."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        shutil.copy(BARE_KERNEL, directory / "kernel")
        (directory / "base").write_bytes(bytes(DISK_SIZE))
        self.residents_turn = threading.Lock()
        self.resident = self.enter_context(self.jailed(rootless=False))
        self.boot(self.resident, 1, "", is_read_only=True)
        self.resident.send("halt")()

    @contextlib.contextmanager
    def jailed(self, rootless):
        """The monitor ends by SIGKILL."""
        with Jail(VMM, rootless) as jail:
            command = jail.command("--new-pid-ns", "--new-net-ns", "--die-with-parent", os.getpid(),
                                   "--bind", f"{self.directory}:/pool")
            guest = jail.enter_context(BareGuest(
                command=command, socket_path=jail.root / "run/firecracker.socket", **jail.user))
            jail.process()
            yield guest

    @staticmethod
    def boot(guest, vcpus, script, **drive):
        guest.put("/machine-config", dict(vcpu_count=vcpus, mem_size_mib=32,
                                          track_dirty_pages=True))
        guest.put("/vsock", dict(guest_cid=3, uds_path="/run/vsock"))
        guest.put("/drives/d", dict(drive_id="d", path_on_host="/pool/base", is_root_device=False,
                                    **drive))
        guest.boot(kernel_image_path="/pool/kernel", boot_args=f'bare="{script}; shell"')

    def cycle(self, number):
        dice = random.Random(f"{SEED} {number}")
        type, live = dice.choice(["Full", "Diff"]), dice.random() < 0.5
        rootless = dice.random() < 0.5 and bool(os.stat("/dev/kvm").st_mode & stat.S_IWOTH)
        address, length = SCRATCH + 4096 * dice.randrange(1024), 4096 * dice.randint(1, 32)
        sector, seed = dice.randrange(DISK_SIZE // SECTOR // 2), dice.getrandbits(32)
        written, read = f"{address} {length}", f"{address + length} {length}"
        snapshot = Snapshot.named("/pool", number)

        def top(owner):
            return [dict(drive_id="d", top_layer=f"/pool/{number}.{owner}")]

        with self.jailed(rootless) as parent:
            self.boot(parent, dice.randint(1, 2),
                      f"fill {written} {seed}; blk-write 0 {sector} {written}",
                      layers=[f"/pool/{number}.frozen"])
            snapshot.take(parent, type, live, resume=False, drives=top("parent"))
            if live:
                # None of this may reach the clone.
                assert answers(parent, f"fill {written} 0; blk-write 0 {sector} {written}") == [0]
        with self.jailed(rootless) as clone:
            snapshot.load(clone, drive_overrides=top("clone"))
            checksum = zlib.crc32(pattern(length, seed))
            assert answers(clone, f"crc {written}; blk-read 0 {sector} {read}; crc {read}") == [
                checksum, 0, checksum], f"in cycle {number}"
        with self.residents_turn:
            snapshot.take(self.resident, "Diff", live)
        for suffix in ("frozen", "parent", "clone", "state", "mem"):
            (self.directory / f"{number}.{suffix}").unlink()
        return type + ", live" * live + ", rootless" * rootless


@pytest.mark.kvm
@pytest.mark.timeout(600 + 2 * CYCLES)
def test_cycles_of_start_snapshot_restore_and_kill_keep_the_guest_and_leak_nothing(jail, soak):
    os.chown(jail.directory, UID, GID)
    with Machines(jail.directory) as machines, Census(jail.directory) as census:
        soak(census, "cycles", CYCLES, machines.cycle, at_once=4)


class Sandboxes:
    """Each kind of lifetime takes a word that its guest must give back."""

    def __init__(self, hutch, world):
        self.hutch = hutch
        self.random = random.Random(SEED)
        self.shared = hutch.directory / "shared"
        self.shared.mkdir()
        port = world.serve(self.greet, PUBLIC)
        self.mount = f"--mount={self.shared}:/shared"
        self.connected = [self.mount, f"--allow={PUBLIC}:{port}"]
        self.fetch = f"nc {PUBLIC} {port} >/shared/word; cat /shared/word; rm /shared/word"
        hutch.check("create", "--name", "resident", *self.connected)
        hutch.check("snapshots", "ls")  # which makes their directory

    def greet(self, stream):
        with stream:
            stream.sendall(self.word.encode())

    def run(self, *options, script='echo "$WORD"'):
        done = self.hutch("run", "-e", f"WORD={self.word}", *options, "sh", "-c",
                          f"{script}; exit 7")
        assert (done.returncode, done.stdout.decode().strip(), done.stderr) == (7, self.word, b"")

    def run_connected(self):
        self.run(*self.connected, script=self.fetch)

    def run_cold(self):
        self.run("--cold")

    def create(self):
        name = self.hutch.check("create")
        assert self.hutch.sh(name, f"echo {self.word}") == self.word
        self.hutch.check("rm", name)

    def stop_and_start(self):
        name = self.hutch.check("create", *self.connected)
        self.hutch.sh(name, f"echo {self.word} >/word")
        self.hutch.check("stop", name)
        self.hutch.check("start", name)
        assert self.hutch.sh(name, f"cat /word; {self.fetch}").split() == [self.word] * 2
        self.hutch.check("rm", name)

    def mark_resident(self):
        assert self.hutch.sh("resident", f"({self.fetch}) | tee /word") == self.word

    def snapshot(self):
        self.mark_resident()
        self.hutch.check("snapshot", "resident", "saved")
        self.run("--snapshot", "saved", self.mount, script="cat /word")
        self.hutch.check("snapshots", "rm", "saved")

    def fork(self):
        self.mark_resident()
        name = self.hutch.check("fork", "resident")
        assert self.hutch.sh(name, f"cat /word; echo; {self.fetch}").split() == [self.word] * 2
        self.hutch.check("rm", name)

    # A short run has the first of these, in order. A fork warms up all that the resident has.
    WEIGHTS = {fork: 4, run: 62, snapshot: 4, run_connected: 12, create: 14, stop_and_start: 2,
               run_cold: 2}

    def lifetime(self, number):
        kinds = list(self.WEIGHTS)
        (kind,) = kinds[number:number + 1] or self.random.choices(kinds, self.WEIGHTS.values())
        self.word = f"{self.random.getrandbits(64):x}"
        kind(self)
        return kind.__name__


@pytest.mark.linux
@pytest.mark.lab
@pytest.mark.timeout(600 + 30 * LIFETIMES)
def test_lifetimes_of_sandboxes_all_succeed_and_leak_nothing(hutch, soak):
    del hutch.env["HUTCH_CGROUP"]
    # Logs stay until they are pruned, and each clone of the resident gives it a layer.
    with own_internet() as world, Census(hutch.directory, r"\.jsonl$|\.layer\b") as census:
        sandboxes = Sandboxes(hutch, world)
        assert list(Path("/sys/fs/cgroup").glob("hutch-*"))
        soak(census, "lifetimes", LIFETIMES, sandboxes.lifetime)
        hutch.check("rm", "resident")
        assert hutch.litter() == [] and census.leaks() == []


def leak_daemon(stack, directory):
    reader, writer = os.pipe()
    subprocess.run(["setsid", "--fork", "cat"], stdin=reader, check=True)
    os.close(reader)
    stack.callback(os.close, writer)


def leak_mount(stack, directory):
    subprocess.run(["mount", "-t", "tmpfs", "none", directory], check=True)
    stack.callback(subprocess.run, ["umount", directory], check=True)


def leak_cgroup(stack, directory):
    (cgroup := Path("/sys/fs/cgroup/hutch-leaked")).mkdir()
    stack.callback(cgroup.rmdir)


def leak_file(stack, directory):
    (directory / "file").touch()
    stack.callback((directory / "file").unlink)


def leak_vm(stack, directory):
    with open("/dev/kvm") as kvm:
        stack.callback(os.close, fcntl.ioctl(kvm, KVM_CREATE_VM, 0))


def leak_kernel_memory(stack, directory):
    """Small messages that nobody reads are in the slab."""
    sender, _ = map(stack.enter_context, socket.socketpair())
    sender.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 1 << 29)
    for _ in range(KERNEL_SLACK_KIB):
        sender.send(bytes(2048))


@pytest.mark.parametrize("kind, leak", [
    ("process", leak_daemon),
    ("descriptor", lambda stack, _: stack.enter_context(open(os.devnull))),
    ("mount", leak_mount),
    pytest.param("cgroup", leak_cgroup, marks=pytest.mark.lab),
    ("file", leak_file),
    pytest.param("VM", leak_vm, marks=pytest.mark.kvm),
    ("kernel memory", leak_kernel_memory),
], ids=lambda value: value if isinstance(value, str) else "")
def test_census_finds_a_leak_until_it_is_mended(jail, kind, leak):
    with Census(jail.directory) as census:
        census.begin()
        with contextlib.ExitStack() as stack:
            leak(stack, jail.base)
            assert kind in dict(census.leaks(patience_s=0))
        assert census.leaks() == []


def test_census_finds_a_monitor_that_has_grown(jail, spawn_monitor):
    monitor = spawn_monitor("--http-api-max-payload-size", 1 << 24)
    with Census(jail.directory) as census:
        census.begin()
        monitor.put("/mmds", dict(ballast="x" * (2 * PROCESS_SLACK_KIB << 10)))
        assert "memory" in dict(census.leaks(patience_s=0))
