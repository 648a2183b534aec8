"""The machine as a freestanding guest sees it."""

import gzip
import random
import re
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.arch import ARCH, BOOT_TIMER, FIRST_VIRTIO, GIB, MIB, address_of
from harness.bare import BARE_KERNEL, KERNELS, SCRATCH, boot_source, pattern
from harness.monitor import DEADLINE_S, wait_until
from harness.proc import status_number
from harness.snapshot import Snapshot

pytestmark = pytest.mark.kvm

SECTOR = 512
LOW_RAM = [0, 0x9FC00]

each_entry = pytest.mark.parametrize("entry", KERNELS)


def set_memory(guest, size):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": size // MIB})


def add_drive(guest, name, contents, **fields):
    path = guest.directory / name
    path.write_bytes(contents)
    guest.put(f"/drives/{name}",
              {"drive_id": name, "path_on_host": path, "is_root_device": False} | fields)
    return path


def run_to_exit(monitor, script):
    monitor.put("/boot-source", boot_source(script))
    monitor.start()
    return monitor.wait()


@each_entry
def test_kernel_is_entered_by_the_protocol_that_it_asks_for(monitor, entry):
    monitor.put("/boot-source", {"kernel_image_path": KERNELS[entry]})
    monitor.start()
    assert monitor.wait() == 0
    assert f"started: {entry}\n" in monitor.console


@each_entry
@pytest.mark.smoke
def test_initrd_arrives_whole(bare, entry):
    # An Image counts as Linux, which is given no initrd of an unknown format.
    contents = b"hsqs" * (ARCH == "aarch64") + random.Random(1).randbytes(3 * MIB + 123)
    initrd = bare.directory / "initrd"
    initrd.write_bytes(contents)
    address, size = bare.boot(entry, initrd_path=initrd).run("initrd")
    assert size == len(contents)
    assert bare.crc(address, size) == zlib.crc32(contents)


@each_entry
def test_longest_command_line_arrives_with_the_monitors_arguments_before_inits(bare, entry):
    added = "pci=off root=/dev/vda ro"
    added += {"aarch64": "", "x86_64": " virtio_mmio.device=4K@0xc0001000:5"}[ARCH]
    kernels, inits = 'bare="shell" a="b -- c"', "-- one  two -- "
    inits += "x" * (2047 - len(f"{kernels} {added} {inits}"))
    add_drive(bare, "root", bytes(SECTOR), is_root_device=True, is_read_only=True)
    bare.boot(entry, boot_args=f"{kernels} {inits}")
    assert bare.send("cmdline")() == f"{kernels} {added} {inits}"


@pytest.mark.parametrize("command, code", [
    ("reset", 0),
    ("power-off", 0),
    pytest.param("bad-access", 1, marks=pytest.mark.aarch64),
    pytest.param("triple-fault", 1, marks=pytest.mark.x86_64),
])
@pytest.mark.smoke
def test_guest_ends_the_process_with_the_contracts_code(monitor, command, code):
    assert run_to_exit(monitor, f"{command}; ram") == code
    assert f"{command}:" in monitor.console and "ram:" not in monitor.console


@pytest.mark.parametrize("flags, script, reports", [
    (["--boot-timer"], "boot-timer", 1),
    (["--boot-timer"], f"write8 {BOOT_TIMER} 122; write32 {BOOT_TIMER} 123", 0),
    ([], "boot-timer", 0),
])
def test_boot_timer_reports_its_magic_byte_when_asked_to(spawn_monitor, flags, script, reports):
    monitor = spawn_monitor(*flags)
    assert run_to_exit(monitor, script) == 0
    report = r"Guest-boot-time = +\d+ us \d+ ms, +\d+ CPU us \d+ CPU ms"
    assert len(re.findall(report, monitor.console)) == reports


def test_unmapped_addresses_ignore_writes_and_read_as_zero(bare):
    bare.boot()
    for address in (address_of(128 * MIB), FIRST_VIRTIO, 0xD0000000, 4 * GIB):
        bare.run("write32", address, 0x12345678)
        assert bare.run("read32", address) == [0]


@pytest.mark.x86_64
def test_unmapped_port_ignores_writes_and_reads_as_zero(bare):
    bare.boot().run("out", 0x2F8, 0x55)
    assert bare.run("in", 0x2F8) == [0]


@pytest.mark.x86_64
@each_entry
def test_memory_goes_on_above_the_hole_at_3_gib(bare, entry):
    set_memory(bare, 4 * GIB)
    assert bare.boot(entry).run("ram") == LOW_RAM + [MIB, 3 * GIB - MIB, 4 * GIB, GIB]
    edges = [3 * GIB - 4096, 4 * GIB, 5 * GIB - 4096]
    for address in edges:
        bare.run("fill", address, 4096, address)
    for address in edges:
        assert bare.crc(address, 4096) == zlib.crc32(pattern(4096, address))


def test_guest_of_64_gib_costs_only_what_it_touches(bare):
    set_memory(bare, 64 * GIB)
    end = address_of(64 * GIB)
    assert sum(bare.boot().run("ram")[-2:]) == end
    bare.run("fill", end - MIB, MIB, 7)
    assert bare.crc(end - MIB, MIB) == zlib.crc32(pattern(MIB, 7))
    assert status_number(bare.pid, "VmHWM") < 32 * 1024


def test_ram_lies_between_two_guards_after_a_boot_and_after_a_restore(spawn_bare, tmp_path):
    booted = spawn_bare().boot()
    for guest in (booted, Snapshot.named(tmp_path, "saved").take(booted).load(spawn_bare())):
        ram, = guest.get("/memory/mappings")["mappings"]
        start, maps = ram["base_host_virt_addr"], Path(f"/proc/{guest.pid}/maps").read_text()
        assert re.search(rf"-0*{start:x} ---p", maps)
        assert re.search(rf"^0*{start + ram['size']:x}-\w+ ---p", maps, re.M)


def test_pause_stops_a_counting_guest_and_resume_lets_it_go_on(spawn_monitor, tmp_path):
    # A file holds each byte as soon as it is written; a pipe's reader would lag behind.
    console = tmp_path / "console"
    with console.open("wb") as output:
        monitor = spawn_monitor("--level", "Off", stdout=output, stderr=None)
    witness = spawn_monitor()
    for each in (monitor, witness):
        each.put("/boot-source", boot_source("count"))
        each.start()

    def counted():
        return [int(number) for number in re.findall(r"^(\d+)\n", console.read_text(), re.M)]

    def let_time_pass():
        lines = witness.console.count("\n")
        wait_until(lambda: witness.console.count("\n") > lines + 20, "the other guest to count")

    for _ in range(3):
        before = len(counted())
        wait_until(lambda: len(counted()) > before + 3, "the guest to count")
        monitor.patch("/vm", {"state": "Paused"})
        let_time_pass()
        at_pause = console.read_text()
        let_time_pass()
        assert console.read_text() == at_pause
        monitor.patch("/vm", {"state": "Resumed"})
    numbers = counted()
    assert numbers == list(range(len(numbers)))


@pytest.mark.parametrize("engine", ["Sync", "Async"])
@pytest.mark.smoke
def test_data_goes_from_one_drive_through_high_memory_to_another(bare, engine):
    contents = random.Random(2).randbytes(MIB)
    set_memory(bare, 4 * GIB)
    add_drive(bare, "source", contents, io_engine=engine, is_read_only=True)
    target = add_drive(bare, "target", bytes(MIB + SECTOR), io_engine=engine)
    high = address_of(3 * GIB)
    assert bare.boot().run("blk-read", 0, 0, high, MIB) == [0]
    assert bare.crc(high, MIB) == zlib.crc32(contents)
    assert bare.run("blk-write", 1, 1, high, MIB) == [0]
    assert target.read_bytes() == bytes(SECTOR) + contents
    assert bare.run("blk-write", 0, 0, SCRATCH, SECTOR) == [1]


@pytest.mark.smoke
def test_entropy_differs_every_time(bare):
    bare.put("/entropy", {})
    sums = {bare.boot().crc(SCRATCH, 4096)}
    for _ in range(3):
        assert bare.run("entropy", SCRATCH, 4096) == [4096]
        sums.add(bare.crc(SCRATCH, 4096))
    assert len(sums) == 4


def assert_echoes(stream, answer):
    """Sends more than both sides' credit, and half-closes."""
    data = random.Random(3).randbytes(MIB + 1)

    def send():
        stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)

    stream.settimeout(DEADLINE_S)
    with ThreadPoolExecutor() as pool, stream.makefile("rb") as reader:
        sent = pool.submit(send)
        assert reader.read() == data
        sent.result()
    assert int(answer()) == len(data)


@pytest.mark.smoke
def test_vsock_stream_from_the_host_is_echoed(bare):
    bare.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    answer = bare.boot().send("vsock-accept", 52)
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(str(bare.directory / "vsock"))
        stream.sendall(b"CONNECT 52\n")
        assert stream.recv(32) == b"OK 1073741824\n"
        assert_echoes(stream, answer)


def test_vsock_stream_from_the_guest_is_echoed(bare):
    bare.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    with socket.create_server(str(bare.directory / "vsock_52"), family=socket.AF_UNIX) as server:
        server.settimeout(DEADLINE_S)
        answer = bare.boot().send("vsock-dial", 52)
        with server.accept()[0] as stream:
            assert_echoes(stream, answer)


def test_bad_kernels_and_initrds_are_refused_and_then_a_good_pair_boots(bare):
    good = BARE_KERNEL.read_bytes()
    bad = bare.directory / "bad"
    foreign, foreign_name, initrd_end = {
        "aarch64": ((bytes(0x202) + b"HdrS").ljust(4096), "an x86 bzImage", 30 * MIB),
        "x86_64": (good[:18] + b"\xb7\0" + good[20:], "aarch64", 32 * MIB),
    }[ARCH]
    set_memory(bare, 32 * MIB)
    for field, contents, cause in [
        ("kernel_image_path", b"", "empty"),
        ("kernel_image_path", good[:60], "truncated"),
        ("kernel_image_path", gzip.compress(good), "gzip"),
        ("kernel_image_path", foreign, foreign_name),
        ("initrd_path", b"070701" + b"0" * 20, "truncated"),
        ("initrd_path", b"\xff" * 32 * MIB, "too large"),
    ]:
        bad.write_bytes(contents)
        bare.put("/boot-source", boot_source("shell") | {field: bad})
        fault = bare.request("PUT", "/actions", {"action_type": "InstanceStart"}).fault
        assert cause in fault and str(bad) in fault
        assert bare.get("/")["state"] == "Not started"

    # Nothing that was loaded before a refusal is left behind.
    assert bare.boot().crc(address_of(initrd_end) - 4096, 4096) == zlib.crc32(bytes(4096))
