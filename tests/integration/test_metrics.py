"""The metrics: their keys, their counts, and when and how they are written."""

import fcntl
import json
import os
import signal

import pytest

from harness.agent import dial
from harness.arch import ARCH
from harness.bare import SCRATCH, boot_source
from harness.egress import read_exactly
from harness.metrics import Metrics
from harness.monitor import wait_until

pytestmark = pytest.mark.kvm

FLUSH = {"action_type": "FlushMetrics"}

# Firecracker's groups, each with the number of its keys.
GROUPS = dict(
    api_server=2, balloon=12, block=20, deprecated_api=1, entropy=7, get_api_requests=5, i8042=6,
    interrupts=2, latencies_us=10, logger=4, memory_hotplug=18, mmds=13, net=27,
    patch_api_requests=12, pmem=6, put_api_requests=26, seccomp=1, signals=7, uart=7,
    vcpu=10, vmm=1, vsock=20) | (dict(rtc=3) if ARCH == "aarch64" else {})


def add_drive(guest, name, **fields):
    (guest.directory / name).write_bytes(bytes(8192))
    guest.put(f"/drives/{name}", dict(drive_id=name, path_on_host=name, is_root_device=False,
                                      **fields))


def nonzero(group):
    return {key: value for key, value in group.items() if value}


def read_available(fd):
    try:
        return os.read(fd, 1 << 20)
    except BlockingIOError:
        return b""


@pytest.fixture
def fifo(tmp_path):
    """Its path, and its end for reading."""
    os.mkfifo(path := tmp_path / "fifo")
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    yield path, fd
    os.close(fd)


def test_first_line_comes_at_the_start_with_every_group(bare):
    metrics = Metrics(bare)
    add_drive(bare, "a")
    assert "already" in bare.request("PUT", "/metrics", {"metrics_path": "other"}).fault
    assert not metrics.lines and not (bare.directory / "other").exists()
    bare.boot()
    line, = metrics.lines
    assert line.pop("utc_timestamp_ms") > 1_600_000_000_000
    assert {key: len(group) for key, group in line.items()} == GROUPS | {"block_a": 20}
    assert set(line["block"]["read_agg"]) == {"min_us", "max_us", "sum_us"}
    assert nonzero(line["put_api_requests"]) == dict(
        actions_count=1, boot_source_count=1, drive_count=1, metrics_count=2, metrics_fails=1)


def test_counts_are_of_what_happened_since_the_last_line(bare):
    metrics = Metrics(bare)
    add_drive(bare, "a")
    add_drive(bare, "b", io_engine="Async")
    bare.put("/entropy", {})
    bare.put("/vsock", {"guest_cid": 3, "uds_path": "v", "vsock_id": "old"})
    bare.boot()
    assert metrics.total("deprecated_api", "deprecated_http_api_calls") == 1

    assert bare.run("blk-read", 0, 0, SCRATCH, 1024) == [0]
    assert bare.run("blk-read", 1, 0, SCRATCH, 4096) == [0]
    assert bare.run("blk-write", 1, 0, SCRATCH, 512) == [0]
    assert bare.run("blk-write", 1, 16, SCRATCH, 512) == [1]
    assert bare.run("entropy", SCRATCH, 100) == [100]
    bare.get("/")
    line = metrics.flush()
    keys = ["read_count", "read_bytes", "write_count", "write_bytes", "execute_fails"]
    assert [line["block_a"][key] for key in keys] == [1, 1024, 0, 0, 0]
    assert [line["block_b"][key] for key in keys] == [1, 4096, 1, 512, 1]
    assert [line["block"][key] for key in keys] == [2, 5120, 1, 512, 1]
    assert line["entropy"]["entropy_bytes"] == 100
    assert nonzero(line["get_api_requests"]) == {"instance_info_count": 1}
    assert line["vcpu"]["exit_mmio_write"] and line["vcpu"]["exit_mmio_write_agg"]["sum_us"]
    assert not any(metrics.flush()["block"][key] for key in keys)

    answer = bare.send("vsock-accept", 52)
    with dial(bare.directory / "v", 52) as stream:
        stream.sendall(b"hello")
        assert read_exactly(stream, 5) == b"hello"
    answer()
    wait_until(lambda: metrics.total("vsock", "conns_removed") == 1, "the connection's end")
    keys = ["conns_added", "conns_killed", "rx_bytes_count", "tx_bytes_count"]
    assert [metrics.total("vsock", key) for key in keys] == [1, 0, 5, 5]
    assert metrics.total("uart", "write_count") == len(bare.console_bytes)


def test_latencies_are_of_the_last_request_of_each_kind(spawn_bare, snapshots):
    metrics = Metrics(guest := spawn_bare())
    snapshot = snapshots("a").take(guest.boot())
    latencies = nonzero(metrics.flush()["latencies_us"])
    kinds = ["pause_vm", "full_create_snapshot", "resume_vm"]
    assert len(latencies) == 6 and all(latencies[k] >= latencies[f"vmm_{k}"] for k in kinds)
    assert nonzero(metrics.flush()["latencies_us"]) == latencies

    metrics = Metrics(clone := spawn_bare())
    snapshot.load(clone)
    assert set(nonzero(metrics.lines[0]["latencies_us"])) == {"load_snapshot", "vmm_load_snapshot"}


def test_config_file_and_flags_give_valid_lines_whatever_the_ids(spawn_monitor, tmp_path):
    (tmp_path / "disk").touch()
    name = 'a"\\\né'
    (tmp_path / "config").write_text(json.dumps({
        "boot-source": boot_source("reset"), "metrics": {"metrics_path": "metrics"},
        "drives": [dict(drive_id=name, path_on_host="disk", is_root_device=False)]}))
    monitor = spawn_monitor("--no-api", "--config-file", "config", "--start-time-us", 1,
                            "--parent-cpu-time-us", 10**9, cwd=tmp_path)
    assert monitor.wait() == 0
    first, last = map(json.loads, (tmp_path / "metrics").read_text().splitlines())
    assert f"block_{name}" in first
    assert last["api_server"]["process_startup_time_us"] > 0
    assert last["api_server"]["process_startup_time_cpu_us"] > 10**9


@pytest.mark.parametrize("name, code, group, key", [
    ("SIGHUP", 156, "signals", "sighup"),
    ("SIGBUS", 149, "signals", "sigbus"),
    ("SIGSYS", 148, "seccomp", "num_faults"),
    ("SIGABRT", -signal.SIGABRT, "vmm", "panic_count"),
])
def test_fatal_signal_writes_a_last_line(spawn_bare, fifo, name, code, group, key):
    guest = spawn_bare("--metrics-path", fifo[0]).boot()
    guest.process.send_signal(signal.Signals[name])
    assert guest.wait() == code
    _, last = map(json.loads, read_available(fifo[1]).splitlines())
    assert nonzero(last[group]) == {key: 1}


def test_sigpipe_is_counted_and_survived(bare):
    metrics = Metrics(bare)
    bare.boot().process.send_signal(signal.SIGPIPE)
    bare.wait_for_console("Received signal 13")
    assert metrics.total("signals", "sigpipe") == 1


def test_full_fifo_gets_whole_lines_and_no_count_is_lost(spawn_bare, fifo):
    guest = spawn_bare("--metrics-path", fifo[0]).boot()
    for _ in range(50):
        guest.put("/actions", FLUSH)
    text = read_available(fifo[1])
    assert text.endswith(b"\n")
    guest.put("/actions", FLUSH)
    lines = [json.loads(line) for line in (text + read_available(fifo[1])).splitlines()]
    assert lines[-1]["logger"]["missed_metrics_count"] == 52 - len(lines) > 0
    assert sum(line["put_api_requests"]["actions_count"] for line in lines) == 52


def test_line_that_is_larger_than_the_fifo_is_finished_as_it_is_read(spawn_bare, fifo):
    capacity = fcntl.fcntl(fifo[1], fcntl.F_SETPIPE_SZ, 4096)
    guest = spawn_bare("--metrics-path", fifo[0]).boot()
    guest.put("/actions", FLUSH)
    text = bytearray()
    wait_until(lambda: text.extend(read_available(fifo[1])) or text.endswith(b"\n"), "a line")
    assert json.loads(text) and (len(text) > capacity or capacity > 4096)


def test_write_that_fails_is_reported(spawn_bare):
    guest = spawn_bare("--metrics-path", "/dev/full").boot()
    assert "No space left" in guest.request("PUT", "/actions", FLUSH).fault


def test_lost_log_lines_are_counted(spawn_bare, fifo):
    with open(fifo[0], "wb", 0) as filler:
        filler.write(bytes(fcntl.fcntl(filler, fcntl.F_GETPIPE_SZ)))
    metrics = Metrics(guest := spawn_bare("--log-path", fifo[0], "--level", "Error"))
    guest.boot()
    with guest.connect() as connection:
        for _ in range(100):
            assert connection.request("GET", "/nothing").fault
    missed = metrics.total("logger", "missed_log_count")
    limited = metrics.total("logger", "rate_limited_log_count")
    assert missed >= 10 and limited and missed + limited == 100
