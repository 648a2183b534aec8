"""
A busy Linux guest goes through generations of save and restore, and checks every byte in each.
HUTCH_SOAK_GENERATIONS says how many, and HUTCH_SOAK_SEED picks their kinds, moments and data.
"""

import contextlib
import os
import random
import socket
import time

import pytest

from harness import agent
from harness.linux import Clone, Guest
from harness.load import COMPLAINT, ECHO_PORT, EchoClient, Load
from harness.monitor import DEADLINE_S, wait_until
from harness.snapshot import Snapshot, merge
from harness.tap import tap

GENERATIONS = int(os.environ.get("HUTCH_SOAK_GENERATIONS", 4))
SEED = int(os.environ.get("HUTCH_SOAK_SEED", 1))

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.timeout(600 + 60 * GENERATIONS)]

KINDS = [(type, live) for type in ("Full", "Diff") for live in (False, True)]
ENGINES = ["Sync", "Async"]
TAP, HOST_ADDRESS, GUEST_ADDRESS = "hutch-soak", "192.0.2.1", "192.0.2.2"


class Soak:
    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        self.random = random.Random(SEED)
        self.snapshot = Snapshot.named(directory, "latest")
        self.generation = 0
        self.vsock = self.tcp = None
        (base := directory / "base").write_bytes(bytes(2 << 20))
        self.guest = stack.enter_context(Guest(
            vcpus=2, memory_mib=64, machine=dict(track_dirty_pages=True),
            interfaces=[dict(iface_id="net", host_dev_name=TAP)],
            drives=[dict(drive_id=engine, path_on_host=base, io_engine=engine,
                         layers=[directory / engine]) for engine in ENGINES]))
        self.guest.check(f"ip address add {GUEST_ADDRESS}/24 dev eth0; ip link set eth0 up")
        self.load = Load(self.guest, "echo vsock", "echo tcp", "clock 0", "clock 1", "memory 0",
                         "memory 1", "disk /dev/vdb", "disk /dev/vdc")
        self.load.wait_for_rounds(self.guest, "clock")

    def new_top_layers(self, owner):
        return [dict(drive_id=engine,
                     top_layer=self.directory / f"{engine}-{owner}-{self.generation}")
                for engine in ENGINES]

    def check(self):
        self.vsock = EchoClient(agent.dial(self.guest.vsock_path, ECHO_PORT), self.random.random())
        self.tcp = self.tcp or EchoClient(
            socket.create_connection((GUEST_ADDRESS, ECHO_PORT), DEADLINE_S), self.random.random())
        earlier = self.tcp.exchanges
        self.load.wait_for_rounds(self.guest, "clock", "memory", "disk")
        self.vsock.wait_for_exchanges(2)
        self.tcp.wait_for_exchanges(earlier + 2)
        wait_until(lambda: self.load.steps(self.guest)["echo vsock"] == self.generation,
                   "the end of each earlier generation's vsock connection")

    def save_and_kill(self, type, live):
        diff = self.snapshot.with_memory(self.directory / "diff.mem")
        time.sleep(self.random.uniform(0, 0.3))
        (diff if type == "Diff" else self.snapshot).take(
            self.guest.monitor, type, live, resume=False, drives=self.new_top_layers("parent"))
        # A parent that has run on has taken the TCP connection with it. Otherwise that lives on.
        if live:
            self.tcp.close()
            self.tcp = None
        self.vsock.close()
        self.guest.close()
        assert not COMPLAINT.search(self.guest.monitor.console)
        if type == "Diff":
            merge(self.snapshot.memory, diff.memory)
            diff.memory.unlink()

    def restore(self):
        self.generation += 1
        self.guest = self.stack.enter_context(Clone(
            self.snapshot, track_dirty_pages=True, drive_overrides=self.new_top_layers("clone")))

    def kinds(self):
        while True:
            yield from self.random.sample(KINDS, len(KINDS))


def test_busy_guest_sees_no_wrong_byte_and_never_hangs_in_any_generation(tmp_path):
    with tap(TAP, HOST_ADDRESS), contextlib.ExitStack() as stack:
        soak = Soak(tmp_path, stack)
        soak.check()
        for _, (type, live) in zip(range(GENERATIONS), soak.kinds()):
            soak.save_and_kill(type, live)
            soak.restore()
            soak.check()
            print(f"generation {soak.generation}: {type}{', live' * live}", flush=True)
        soak.vsock.close()
        soak.tcp.close()
