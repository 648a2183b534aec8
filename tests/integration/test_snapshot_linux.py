"""A restored Linux guest is healthy. One guest is booted, and each test has clones of it."""

import array
import contextlib
import fcntl
import socket
import struct
import time
from dataclasses import dataclass, replace

import pytest

from harness import agent
from harness.arch import GIB
from harness.linux import Clone, Guest
from harness.load import COMPLAINT, ECHO_PORT, EchoClient, Load
from harness.monitor import DEADLINE_S, wait_until
from harness.snapshot import PageServer, Snapshot, StateFile, data_ranges, merge
from harness.tap import tap

pytestmark = [pytest.mark.linux, pytest.mark.lab]

HOUR_S = 3600
CLOCK_ERROR_S = 1
TAP, HOST_ADDRESS, GUEST_ADDRESS = "hutch-origin", "192.0.2.1", "192.0.2.2"
SAVED_HOST_TIME = StateFile.ARCH, 1, 2
STOP_OUTPUT = "\x13"
SIOCETHTOOL, ETHTOOL_GTSO = 0x8946, 0x1E


@dataclass
class Origin:
    snapshot: Snapshot
    load: Load
    uptime_s: float  # shortly before the snapshot
    wall_clock_s: float  # the same


def read_clocks(guest):
    uptime, _, wall_clock = guest.check("cat /proc/uptime; date +%s").split()
    return float(uptime), int(wall_clock)


def assert_right_wall_clock(guest):
    before = time.time()
    seen = read_clocks(guest)[1]
    assert before - 1 - CLOCK_ERROR_S <= seen <= time.time() + CLOCK_ERROR_S


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Its wall clock is an hour behind, as it would be if the snapshot were an hour old."""
    directory = tmp_path_factory.mktemp("origin")
    (disk := directory / "disk").write_bytes(bytes(2 << 20))
    with tap(TAP, HOST_ADDRESS), Guest(
            vcpus=2, memory_mib=3072 + 256, interfaces=[dict(iface_id="net", host_dev_name=TAP)],
            drives=[dict(drive_id="disk", path_on_host=disk, io_engine="Async",
                         is_read_only=True)]) as guest:
        load = Load(guest, "echo vsock", "echo tcp", "clock 0", "clock 1")
        guest.check(f"""set -e; ip address add {GUEST_ADDRESS}/24 dev eth0; ip link set eth0 up
                        dmesg -c; date -s @$(($(date +%s) - {HOUR_S}))""")
        load.wait_for_rounds(guest, "clock")
        clocks = read_clocks(guest)
        snapshot = Snapshot.named(directory, "origin").take(guest.monitor, resume=False)
    return Origin(snapshot, load, *clocks)


@pytest.fixture
def clone(origin):
    """Makes Clones, each on a TAP of its own, whose consoles must show no complaint."""
    def clone(snapshot=origin.snapshot, tap_name=None, **fields):
        override = dict(iface_id="net", host_dev_name=tap_name or f"hutch-clone{len(clones)}")
        clones.append(stack.enter_context(Clone(snapshot, network_overrides=[override], **fields)))
        return clones[-1]

    clones = []
    with contextlib.ExitStack() as stack:
        yield clone
    for guest in clones:
        assert not COMPLAINT.search(guest.monitor.console)


def test_clocks_go_on_and_init_sets_the_wall_clock_right(origin, clone):
    assert origin.wall_clock_s < time.time() - HOUR_S + CLOCK_ERROR_S
    guest = clone()
    assert_right_wall_clock(guest)
    assert origin.uptime_s <= read_clocks(guest)[0] < origin.uptime_s + DEADLINE_S
    origin.load.wait_for_rounds(guest, "clock")


def test_wall_clock_is_set_right_with_nobody_connecting(clone, snapshots):
    parent = clone()
    parent.check("""date -s @1000000000
                    (while [ $(date +%s) -lt 1100000000 ]; do sleep 0.1; done
                     echo the time is right >/dev/console) &""")
    snapshot = snapshots("s").take(parent.monitor)
    assert read_clocks(parent)[1] < 1100000000
    parent.close()
    clone(snapshot).monitor.wait_for_console("the time is right")


@pytest.mark.x86_64
def test_clock_realtime_adds_the_hour_that_has_passed_and_nothing_locks_up(origin, clone, tmp_path):
    state = StateFile(origin.snapshot.state)
    state.records.set(SAVED_HOST_TIME, state.records.get_integer(*SAVED_HOST_TIME) - HOUR_S * 10**9)
    state.write(tmp_path / "state")
    guest = clone(replace(origin.snapshot, state=tmp_path / "state"), clock_realtime=True)
    before = time.time()
    uptime_s, wall_clock_s = read_clocks(guest)
    assert uptime_s >= origin.uptime_s + HOUR_S
    # The origin's `date -s` dropped a fraction of a second, and took a while.
    assert before - 30 <= wall_clock_s <= time.time() + CLOCK_ERROR_S
    origin.load.wait_for_rounds(guest, "clock")
    assert not COMPLAINT.search(guest.check("dmesg"))


def test_each_clone_reseeds_and_has_randomness_of_its_own(clone):
    def random_bytes(guest):
        wait_until(lambda: "reseeded due to virtual machine fork" in guest.check("dmesg | tail"),
                   "the reseed")
        return guest.run(["head", "-c16", "/dev/urandom"]).stdout

    assert random_bytes(clone()) != random_bytes(clone())


def test_console_goes_on_in_the_middle_of_output_and_takes_input(clone, snapshots):
    parent = clone()
    parent.check("seq 1000000 >/dev/ttyS0 &")
    parent.monitor.wait_for_console("\n20\r\n")
    snapshot = snapshots("s").take(parent.monitor, resume=False)
    parent.monitor.process.kill()
    parent.monitor.wait()

    guest = clone(snapshot)
    wait_until(lambda: len(guest.monitor.console_bytes) > 100, "more output")
    *numbers, _ = (parent.monitor.console_bytes + guest.monitor.console_bytes).split()
    assert list(map(int, numbers)) == list(range(1, len(numbers) + 1))
    guest.monitor.write_console(f"{STOP_OUTPUT}typed\n")
    assert guest.check("head -n1 /dev/ttyS0") == "typed"


def test_blocked_vsock_reads_end_in_every_generation_but_not_in_a_parent(origin, clone, snapshots):
    guest = clone()
    for generation in (1, 2):
        with agent.dial(guest.vsock_path, ECHO_PORT) as stream:
            snapshot = snapshots(f"s{generation}").take(guest.monitor, live=generation == 2)
            stream.sendall(b"?")
            assert stream.recv(1) == b"?"
        guest.close()
        guest = clone(snapshot)
        wait_until(lambda: origin.load.steps(guest)["echo vsock"] == generation, "the read to end")


def test_guest_saved_before_it_has_seen_the_vsock_reset_can_be_reached(clone, snapshots):
    snapshot = snapshots("s").take(clone(resume_vm=False).monitor, resume=False)
    assert clone(snapshot).check("echo alive") == "alive"


def test_reads_in_flight_on_an_async_drive_complete(clone, snapshots):
    parent = clone()
    parent.check("""cd /tmp; for reader in 1 2 3 4; do
                        (while [ ! -e stop ]; do dd if=/dev/vdb of=/dev/null bs=64k iflag=direct ||
                         exit; done; touch done$reader) 2>/dev/null &
                    done
                    until read r w </sys/block/vdb/inflight && [ $r -gt 0 ]; do :; done""")
    snapshot = snapshots("s").take(parent.monitor, resume=False)
    parent.close()
    guest = clone(snapshot)
    wait_until(lambda: len(guest.check("touch /tmp/stop; find /tmp -name 'done*'").split()) == 4,
               "every reader to finish")


def has_segmentation_offload(interface):
    value = array.array("I", [ETHTOOL_GTSO, 0])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCETHTOOL,
                    struct.pack("16sP16x", interface.encode(), value.buffer_info()[0]))
    return bool(value[1])


def test_new_tap_gets_the_offloads_and_carries_tcp(clone):
    with tap("hutch-new", HOST_ADDRESS):
        assert not has_segmentation_offload("hutch-new")
        with clone(tap_name="hutch-new"):
            assert has_segmentation_offload("hutch-new")
            client = EchoClient(socket.create_connection((GUEST_ADDRESS, ECHO_PORT), DEADLINE_S), 1)
            client.wait_for_exchanges(3)
            client.close()


def test_guest_runs_on_memory_from_a_page_server(origin, clone, tmp_path):
    with PageServer(tmp_path / "uffd", origin.snapshot.memory) as server:
        with clone(mem_backend=server.backend) as guest:
            origin.load.wait_for_rounds(guest, "clock")


def test_diff_has_both_sides_of_3_gib_where_x86_has_a_hole(origin, clone, snapshots, tmp_path):
    parent = clone(track_dirty_pages=True)
    digest = parent.check("head -c 1000000 /dev/urandom | tee /tmp/data | md5sum")
    diff = snapshots("diff").take(parent.monitor, "Diff", resume=False)
    assert {start >= 3 * GIB for start, _ in data_ranges(diff.memory)} == {False, True}
    merged = merge(tmp_path / "merged", origin.snapshot.memory, diff.memory)
    assert clone(diff.with_memory(merged)).check("md5sum </tmp/data") == digest


@pytest.mark.smoke
def test_live_clone_misses_the_later_writes_of_its_parent_and_siblings(clone, snapshots):
    parent = clone()
    parent.check("echo before >/tmp/file")
    snapshot = snapshots("s").take(parent.monitor, live=True)
    first, second = clone(snapshot), clone(snapshot)
    for writer in parent, first:
        writer.check("echo after 1<>/tmp/file")
    assert second.check("cat /tmp/file") == "before"
