"""What only an Arm machine has, as a freestanding guest sees it: its memory, GIC and clocks."""

import struct
import time

import pytest

from harness.arch import GIB, HOLE_END, HOLE_START, MIB, RAM_START
from harness.bare import BareGuest
from harness.metrics import Metrics
from harness.monitor import wait_until
from harness.snapshot import Snapshot, StateFile, read_range

pytestmark = [pytest.mark.aarch64, pytest.mark.kvm]

RTC_DATA, RTC_LOAD = 0x40001000, 0x40001008
DISTRIBUTOR = 0x3FFF0000
# For interrupts 32 to 63, the last of which no device has.
ENABLED, PENDING, ACTIVE = (DISTRIBUTOR + offset for offset in (0x104, 0x204, 0x304))
LAST_PRIORITIES, LAST_TRIGGERS, LAST_ROUTE = (DISTRIBUTOR + at for at in (0x43C, 0xC0C, 0x61F8))
LAST = 1 << 31
# Where the distributor's record has the lines' levels.
SHARED_WORDS, LEVELS_WORD = (StateFile.ARCH, 3, 1, 1), 69
ID_AA64ISAR0 = 0x603000000013C030


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with BareGuest() as guest:
        return Snapshot.named(tmp_path_factory.mktemp("saved"), "a").take(guest.boot())


def rewrite(saved, state, directory):
    state.write(directory / "state")
    return Snapshot(directory / "state", saved.memory)


def test_memory_starts_at_2_gib_and_goes_on_above_the_hole_at_256_gib(bare):
    bare.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 255 * GIB // MIB})
    first = RAM_START + 2 * MIB
    assert bare.boot().run("ram") == [first, HOLE_START - first, HOLE_END, GIB]


@pytest.mark.smoke
def test_real_time_clock_follows_the_host_from_where_it_was_set(spawn_bare, snapshots):
    guest, start = spawn_bare().boot(), int(time.time())
    assert start <= guest.run("read32", RTC_DATA)[0] <= time.time()
    guest.run("write32", RTC_LOAD, 1000)
    clone = snapshots("a").take(guest).load(spawn_bare())
    assert 1000 <= clone.run("read32", RTC_DATA)[0] <= 1001 + time.time() - start


def test_misuse_of_the_real_time_clock_is_counted(bare):
    metrics = Metrics(bare)
    bare.boot().run("read32", RTC_DATA)
    bare.run("write32", RTC_DATA, 1)
    assert metrics.flush()["rtc"] == dict(error_count=1, missed_read_count=0, missed_write_count=1)


@pytest.mark.smoke
def test_virtual_counter_goes_on_from_where_it_was_saved(spawn_bare, snapshots):
    parent = spawn_bare().boot()
    wait_until(lambda: (answer := parent.run("counter"))[0] > answer[1], "a second to pass")
    before, _ = parent.run("counter")
    saved = snapshots("a").take(parent)
    after, hz = parent.run("counter")
    wait_until(lambda: parent.run("counter")[0] > after + hz, "another second to pass")
    clone = saved.load(spawn_bare())
    assert before < clone.run("counter")[0] < parent.run("counter")[0] - hz


@pytest.mark.smoke
def test_interrupt_keeps_its_state_in_the_gic(spawn_bare, snapshots):
    values = {LAST_TRIGGERS: LAST, LAST_PRIORITIES: 0xA0 << 24, LAST_ROUTE: 1, ENABLED: LAST,
              ACTIVE: LAST, PENDING: LAST}
    parent = spawn_bare()
    parent.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 32})
    parent.boot()
    for address, value in values.items():
        parent.run("write32", address, value)
    clone = snapshots("a").take(parent).load(spawn_bare())
    assert {at: clone.run("read32", at)[0] & value for at, value in values.items()} == values


def test_line_that_is_high_stays_high(saved, bare, snapshots, tmp_path):
    """No device holds a line high, so the file has to say that one did."""
    def levels(state):
        return memoryview(state.records.get(*SHARED_WORDS)).cast("Q")[LEVELS_WORD:]

    state = StateFile(saved.state)
    memoryview(state.records.get(*SHARED_WORDS)).cast("Q")[LEVELS_WORD - 1] = 0  # by level
    levels(state)[0] = LAST
    rewrite(saved, state, tmp_path).load(bare)
    assert bare.run("read32", PENDING)[0] & LAST
    assert levels(StateFile(snapshots("b").take(bare).state))[0] & LAST


def test_stamps_are_too_far_apart_to_share_a_page_of_any_host(bare, snapshots):
    bare.boot()
    *_, last = [snapshots(name).take(bare) for name in "ab"]
    stamps = StateFile(last.state).records.get(StateFile.STAMPS, 2)
    assert b"".join(read_range(last.memory, i * 128 * 1024, 16) for i in range(8)) == stamps


def test_missing_cpu_features_are_named(saved, monitor, tmp_path):
    state = StateFile(saved.state)
    registers = state.records.get(*StateFile.REGISTERS)
    registers[registers.index(struct.pack("<Q", ID_AA64ISAR0)) + 8] |= 0x70
    assert rewrite(saved, state, tmp_path).refusal(monitor).endswith("ID_AA64ISAR0.AES")


def test_another_counter_frequency_is_refused(saved, monitor, tmp_path):
    state = StateFile(saved.state)
    state.records.set(StateFile.COUNTER_HZ, 1234)
    assert "counter runs at 1234 Hz" in rewrite(saved, state, tmp_path).refusal(monitor)


def test_clock_realtime_is_refused_by_name_and_the_monitor_lives(saved, bare):
    reply = bare.request("PUT", "/snapshot/load", saved.load_body(clock_realtime=True))
    assert "clock_realtime is supported on x86_64 only" in reply.fault
    assert saved.load(bare).run("counter")
