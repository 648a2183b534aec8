"""
The hostile driver of tests/bare against every device, on the host's own KVM.

A test goes on until the garbage has reached deep enough, however slow the host. `./dev storm` sets
the variables below, to go on for longer and from another seed.
"""

import contextlib
import ctypes
import itertools
import os
import socket
import tempfile
import time
import zlib
from pathlib import Path

import pytest

from harness.arch import FIRST_VIRTIO
from harness.bare import SCRATCH, pattern
from harness.monitor import wait_until
from harness.snapshot import Snapshot
from harness.storm import DEVICES, DISK_SIZE, Neighbours, StormyGuest, monitor_command

SECONDS = float(os.environ.get("HUTCH_STORM_SECONDS", 0))
FIRST_SEED = int(os.environ.get("HUTCH_STORM_SEED", 1))

pytestmark = [
    pytest.mark.x86_64, pytest.mark.host, pytest.mark.hardware, pytest.mark.timeout(600 + SECONDS),
    pytest.mark.skipif(not os.access("/dev/kvm", os.R_OK | os.W_OK),
                       reason="the lab has one processor, and these races need the host's"),
]

SPELLS = 3
CONFIG_GENERATION, CONFIG = 0xfc, 0x100
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x40000000
GROWTH_MAX_MIB = 2
CANARY, CANARY_SIZE = SCRATCH + DISK_SIZE, 1 << 20

# Each device must both have served requests and have given its driver up.
DEPTH = {
    "balloon": ["event_fails", "inflate_count", "stats_updates_count", "free_page_report_freed"],
    "block_sync": ["event_fails", "cfg_fails", "execute_fails", "read_count", "write_count"],
    "block_async": ["event_fails", "execute_fails", "read_count", "write_count", "flush_count"],
    "net": ["event_fails", "tx_malformed_frames", "tx_packets_count", "rx_packets_count"],
    "mmds": ["rx_accepted_err", "connections_created", "tx_frames"],
    "vsock": ["tx_queue_event_fails", "conns_killed", "tx_bytes_count", "rx_packets_count"],
}
DEPTH_MIN = 8


@pytest.fixture(scope="module", params=["release", "asan", "tsan"])
def build(request):
    return request.param


@pytest.fixture
def spawn(build):
    """Each monitor that it makes takes the place of the one before."""
    command = monitor_command(build)
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as home:
        with contextlib.ExitStack() as stack:
            def spawn():
                stack.close()
                return stack.enter_context(StormyGuest(command, Path(home)))

            yield spawn


def seeds(is_enough):
    end = time.monotonic() + SECONDS
    for seed in itertools.count(FIRST_SEED):
        yield seed
        if time.monotonic() > end and is_enough(seed + 1 - FIRST_SEED):
            print(f"seeds {FIRST_SEED} to {seed}")
            return


def use_the_api(guest, seed):
    """Requests that meet the devices' threads, and the vCPUs, in the middle of their work."""
    assert guest.get("/")["state"] == "Running"
    for name in ("sync", "async"):
        guest.patch(f"/drives/{name}", dict(drive_id=name, path_on_host=guest.home / name))
    guest.patch("/network-interfaces/n", dict(iface_id="n", tx_rate_limiter={}))
    guest.put("/mmds", {"seed": seed})
    guest.get("/balloon/statistics")
    for path, body in [("/balloon", {"amount_mib": seed % 4}), ("/balloon/hinting/start", {})]:
        reply = guest.request("PATCH", path, body)
        assert reply.status < 300 or "has not activated" in reply.fault
    guest.patch("/vm", {"state": "Paused"})
    guest.patch("/vm", {"state": "Resumed"})


def assert_drive_works(guest, name, seed):
    number = DEVICES.index(name) - DEVICES.index("witness")
    guest.run("fill", SCRATCH, 4096, seed)
    assert guest.run("blk-write", number, 0, SCRATCH, 4096) == [0]
    assert (guest.home / name).read_bytes()[:4096] == pattern(4096, seed)
    assert guest.run("blk-read", number, 0, SCRATCH + 4096, 4096) == [0]
    assert guest.crc(SCRATCH + 4096, 4096) == zlib.crc32(pattern(4096, seed))


def assert_vsock_works(guest):
    path = guest.home / "vsock_52"
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        answer = guest.send("vsock-dial", 52)
        with server.accept()[0] as stream:
            stream.sendall(b"still here")
            stream.shutdown(socket.SHUT_WR)
            assert stream.recv(11, socket.MSG_WAITALL) == b"still here"
        assert answer() == "10"
    path.unlink()


def test_garbage_in_every_register_and_ring_harms_neither_the_monitor_nor_other_devices(
        spawn, build):
    guest = spawn().build_machine()
    guest.run("fill", CANARY, CANARY_SIZE, 7)
    memory, holdings, sockets = guest.own_memory_mib(), guest.holdings(), guest.socket_count()
    rewrites = 0

    def is_deep_enough(rounds):
        totals = guest.totals()
        return all(totals[group, key] >= DEPTH_MIN for group in DEPTH for key in DEPTH[group])

    with Neighbours(guest.home):
        for seed in seeds(is_deep_enough):
            answer = guest.storm(seed, SPELLS, set(DEVICES) - {"witness", "entropy"})
            use_the_api(guest, seed)
            while not guest.has_answered():
                use_the_api(guest, seed)
            rewrites += int(answer())
            guest.wait_for_idle_devices()
            guest.assert_nothing_unset_has_reached_the_guest()
            assert_drive_works(guest, "witness", seed)
            assert guest.run("entropy", SCRATCH, 64) == [64]
    assert rewrites > 0

    # After a reset each victim works again, beside the one device that was spared so far.
    for seed in itertools.count():
        guest.storm(seed, 1, ["entropy"])()
        guest.assert_nothing_unset_has_reached_the_guest()
        assert_drive_works(guest, "sync", seed)
        assert_drive_works(guest, "async", seed)
        assert_vsock_works(guest)
        guest.run("net-send", SCRATCH, 64)
        guest.run("balloon-report", SCRATCH, 4096)
        assert guest.crc(SCRATCH, 4096) == zlib.crc32(bytes(4096))
        if guest.totals()["entropy", "entropy_event_fails"] >= 2:
            break

    assert guest.crc(CANARY, CANARY_SIZE) == zlib.crc32(pattern(CANARY_SIZE, 7))
    assert {(guest.home / name).stat().st_size for name in ("sync", "async")} == {DISK_SIZE}
    wait_until(lambda: guest.socket_count() <= sockets, "the connections to be closed")
    # A sanitizer keeps memory and files of its own.
    if build == "release":
        assert guest.holdings() == holdings
        assert guest.own_memory_mib() - memory < GROWTH_MAX_MIB
    guest.assert_no_race()
    guest.assert_log_is_within_its_limit()
    assert guest.totals()["logger", "rate_limited_log_count"] > 0


def test_garbage_in_every_port_from_two_vcpus_leaves_the_console_working(spawn):
    guest = spawn().build_machine()
    for seed in seeds(lambda rounds: rounds >= 2):
        answer = guest.send("storm-ports", seed, 500)
        reply = guest.request("PUT", "/actions", {"action_type": "SendCtrlAltDel"})
        assert reply.status == 204 or "buffer is full" in reply.fault
        answer()
        assert guest.run("read32", FIRST_VIRTIO) == [int.from_bytes(b"virt", "little")]
    totals = guest.totals()
    assert min(totals["i8042", f"{kind}_count"] for kind in ("read", "write", "missed_write")) > 50
    guest.assert_no_race()
    guest.assert_log_is_within_its_limit()


@pytest.mark.parametrize("device, offset, path, body", [
    ("sync", 0, "/drives/sync", dict(drive_id="sync", path_on_host="sync")),
    ("balloon", 0, "/balloon", {"amount_mib": 1}),
    ("balloon", 8, "/balloon/hinting/start", {}),
], ids=["capacity", "target", "hinting"])
@pytest.mark.parametrize("build", ["tsan"])
def test_configuration_space_can_change_while_a_vcpu_reads_it(spawn, device, offset, path, body):
    guest = spawn().build_machine()
    guest.run("balloon")
    (guest.directory / "sync").write_bytes(bytes(2 * DISK_SIZE))
    window = FIRST_VIRTIO + 0x1000 * DEVICES.index(device)
    generation = guest.run("read32", window + CONFIG_GENERATION)
    answer = guest.send("watch32", window + CONFIG + offset)
    wait_until(lambda: guest.totals()["vcpu", "exit_mmio_read"] > 200, "the guest to be reading")
    assert guest.request("PATCH", path, body).status < 300
    answer()
    assert guest.run("read32", window + CONFIG_GENERATION) != generation
    guest.assert_no_race()


@contextlib.contextmanager
def held(thread):
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
    try:
        ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, WAIT_ALL)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.parametrize("build", ["release"])
def test_drives_that_stand_still_hold_up_neither_the_network_nor_vsock_nor_the_api(spawn):
    guest = spawn().build_machine()
    assert_drive_works(guest, "sync", 1)
    with contextlib.ExitStack() as stack:
        for thread in guest.thread_states("hutch_disk"):
            stack.enter_context(held(thread))
        guest.run("net-send", SCRATCH, 64)
        assert_vsock_works(guest)
        assert guest.totals()["net", "tx_packets_count"] == 1
        answer = guest.send("blk-read", 1, 0, SCRATCH, 512)
        wait_until(lambda: guest.console_bytes.endswith(b"blk-read:"), "the read to begin")
        assert guest.get("/")["state"] == "Running" and not guest.has_answered()
    assert answer() == "0"


def test_machine_that_is_saved_in_the_middle_of_the_garbage_loads_and_goes_on(spawn):
    guest = spawn().build_machine()
    saved = Snapshot.named(guest.home, "saved")
    guest.storm(FIRST_SEED, 1 << 60, set(DEVICES) - {"witness"})
    with Neighbours(guest.home):
        for _ in seeds(lambda rounds: rounds >= 6):
            wait_until(lambda: guest.totals()["vcpu", "exit_mmio_write"] > 100, "more garbage")
            saved.take(guest, resume=False)
            guest.assert_no_race()
            guest = saved.load(spawn())
            guest.raise_tap()
