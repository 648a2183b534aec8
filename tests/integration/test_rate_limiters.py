"""Rate limiters, changes to the devices of a running machine, and the serial port's settings."""

import time
import zlib

import pytest

from harness.arch import FIRST_VIRTIO
from harness.bare import SCRATCH, USUAL_ENTRY, boot_source, pattern
from harness.metrics import Metrics
from harness.monitor import wait_until
from harness.snapshot import data_size

pytestmark = pytest.mark.kvm

CAPACITY = FIRST_VIRTIO + 0x100
INTERRUPT_STATUS = FIRST_VIRTIO + 0x60
CONFIG_CHANGED = 2
NO_LIMIT = {"size": 0, "refill_time": 0}

each_engine = pytest.mark.parametrize("engine", ["Sync", "Async"])


def bucket(size, refill_time=2**63 - 1, one_time_burst=None):
    """By default, one that never refills."""
    return dict(size=size, refill_time=refill_time, one_time_burst=one_time_burst)


def add_drive(guest, contents=bytes(4096), **fields):
    (path := guest.directory / "first").write_bytes(contents)
    guest.put("/drives/d", dict(drive_id="d", path_on_host=path, is_root_device=False, **fields))


def patch_drive(guest, **fields):
    return guest.request("PATCH", "/drives/d", dict(drive_id="d", **fields))


def drive_config(guest):
    return guest.get("/vm/config")["drives"][0]


def await_throttling(metrics, group="block", key="rate_limiter_throttled_events"):
    wait_until(lambda: metrics.total(group, key), "the limiter to refuse")


def test_only_buckets_that_limit_are_reported(monitor):
    for limiter in [None, {}, {"ops": None, "bandwidth": {"size": 0, "refill_time": 9, "x": 1}}]:
        add_drive(monitor, rate_limiter=limiter)
        assert drive_config(monitor)["rate_limiter"] is None
    monitor.put("/entropy", {"rate_limiter": {"ops": bucket(1, 2, 0), "bandwidth": bucket(5, 0)}})
    assert monitor.get("/vm/config")["entropy"] == {
        "rate_limiter": {"ops": bucket(1, 2), "bandwidth": None}}


def test_entropy_comes_no_faster_than_its_limit(bare):
    bare.put("/entropy", {"rate_limiter": {"bandwidth": bucket(1000, 200)}})
    bare.boot()
    start = time.monotonic()
    for length in [1000, 2000, 500, 500]:
        assert bare.run("entropy", SCRATCH, length) == [length]
    assert time.monotonic() - start > 0.59


@each_engine
def test_drive_waits_for_tokens_until_its_limit_is_lifted(bare, engine):
    metrics = Metrics(bare)
    add_drive(bare, io_engine=engine, rate_limiter={"bandwidth": bucket(512, one_time_burst=512),
                                                    "ops": bucket(100)})
    assert bare.boot().run("blk-write", 0, 0, SCRATCH, 1024) == [0]
    answer = bare.send("blk-read", 0, 0, SCRATCH, 512)
    await_throttling(metrics)
    assert patch_drive(bare, rate_limiter={}).status == 204
    assert metrics.total("block", "read_count") == 0
    assert patch_drive(bare, rate_limiter={"bandwidth": NO_LIMIT}).status == 204
    assert answer() == "0"
    assert drive_config(bare)["rate_limiter"] == {"bandwidth": None, "ops": bucket(100)}


def test_limits_and_what_is_left_of_them_are_restored(spawn_bare, snapshots):
    add_drive(guest := spawn_bare())
    guest.put("/entropy", {"rate_limiter": {"ops": bucket(7, 8, 9)}})
    assert patch_drive(guest.boot(), rate_limiter={"ops": bucket(2)}).status == 204
    assert guest.run("blk-read", 0, 0, SCRATCH, 512) == [0]
    snapshot = snapshots("a").take(guest)

    metrics = Metrics(clone := spawn_bare())
    assert snapshot.load(clone).get("/vm/config") == guest.get("/vm/config")
    assert clone.run("blk-read", 0, 0, SCRATCH, 512) == [0]
    answer = clone.send("blk-read", 0, 0, SCRATCH, 512)
    await_throttling(metrics)
    assert patch_drive(clone, rate_limiter={"ops": bucket(2)}).status == 204
    assert answer() == "0"


@pytest.mark.smoke
def test_interface_is_limited_and_updated_in_each_direction(spawn_bare):
    guest = spawn_bare(prefix=["unshare", "-rn"])
    metrics = Metrics(guest)
    rx, tx = {"bandwidth": bucket(9), "ops": None}, {"bandwidth": None, "ops": bucket(1)}
    guest.put("/network-interfaces/n", dict(iface_id="n", host_dev_name="tap0", tx_rate_limiter=tx))
    guest.boot().run("net-send", SCRATCH, 64)
    answer = guest.send("net-send", SCRATCH, 64)
    await_throttling(metrics, "net_n", "tx_rate_limiter_throttled")

    assert "no interface m" in guest.request("PATCH", "/network-interfaces/m",
                                             {"iface_id": "m"}).fault
    guest.patch("/network-interfaces/n", dict(iface_id="n", rx_rate_limiter=rx))
    config, = guest.get("/vm/config")["network-interfaces"]
    assert (config["rx_rate_limiter"], config["tx_rate_limiter"]) == (rx, tx)
    guest.patch("/network-interfaces/n", dict(iface_id="n", tx_rate_limiter={"ops": NO_LIMIT}))
    answer()


@each_engine
def test_empty_placeholder_is_swapped_and_then_resized(bare, engine):
    add_drive(bare, b"", io_engine=engine)
    assert bare.boot().run("blk-read", 0, 0, SCRATCH, 512) == [1]
    for size in [4096, 8192, 512]:
        (bare.directory / "second").write_bytes(pattern(size, size))
        bare.run("write32", INTERRUPT_STATUS + 4, CONFIG_CHANGED)
        assert patch_drive(bare, path_on_host="second").status == 204
        assert bare.run("read32", INTERRUPT_STATUS)[0] & CONFIG_CHANGED
        assert bare.run("read32", CAPACITY) == [size // 512]
        assert bare.run("blk-read", 0, 0, SCRATCH, size) == [0]
        assert bare.crc(SCRATCH, size) == zlib.crc32(pattern(size, size))
    assert bare.run("blk-read", 0, 1, SCRATCH, 512) == [1]


@each_engine
def test_each_write_lands_whole_in_one_file_while_files_are_swapped(bare, engine):
    size, writes = 1 << 18, 6
    add_drive(bare, b"", io_engine=engine)
    bare.boot().run("fill", SCRATCH, size, 1)
    paths = []

    def swap():
        paths.append(bare.directory / f"disk{len(paths)}")
        with open(paths[-1], "wb") as file:
            file.truncate(size * writes)
        assert patch_drive(bare, path_on_host=paths[-1]).status == 204
        return bare.console.count("blk-write: 0") == writes

    swap()
    bare.write_console("".join(f"blk-write 0 {i * size // 512} {SCRATCH} {size}\n"
                               for i in range(writes)))
    wait_until(swap, "the writes")
    written = [path.read_bytes() for path in paths if data_size(path)]
    expected = pattern(size, 1)
    for at in range(0, size * writes, size):
        assert [disk[at:at + size] for disk in written if any(disk[at:at + size])] == [expected]


def test_swap_while_paused_is_in_the_next_snapshot(spawn_bare, snapshots, tmp_path):
    add_drive(guest := spawn_bare())
    (tmp_path / "second").write_bytes(pattern(512, 3))
    guest.boot().patch("/vm", {"state": "Paused"})
    assert patch_drive(guest, path_on_host=tmp_path / "second").status == 204
    assert guest.get("/")["state"] == "Paused"
    for each in [guest, snapshots("a").take(guest).load(spawn_bare())]:
        assert each.run("blk-read", 0, 0, SCRATCH, 512) == [0]
        assert each.crc(SCRATCH, 512) == zlib.crc32(pattern(512, 3))


@pytest.mark.parametrize("layers, path, cause", [
    (None, "missing", "cannot open missing"),
    (None, "/dev/null", "neither a regular file"),
    (["top"], "first", "layers"),
])
def test_refused_patch_changes_nothing(bare, layers, path, cause):
    add_drive(bare, pattern(4096, 1), layers=layers)
    before = drive_config(bare.boot())
    assert cause in patch_drive(bare, path_on_host=path, rate_limiter={"ops": bucket(1)}).fault
    assert "path_on_host" in patch_drive(bare).fault
    assert "no drive e" in bare.request("PATCH", "/drives/e",
                                        dict(drive_id="e", path_on_host="first")).fault
    assert drive_config(bare) == before
    for _ in range(2):
        assert bare.run("blk-read", 0, 0, SCRATCH, 4096) == [0]
    assert bare.crc(SCRATCH, 4096) == zlib.crc32(pattern(4096, 1))


def test_serial_output_goes_to_its_file_and_the_excess_is_dropped(monitor):
    metrics = Metrics(monitor)
    monitor.put("/serial", {"serial_out_path": "out", "rate_limiter": bucket(4, one_time_burst=3)})
    assert "none/out" in monitor.request("PUT", "/serial", {"serial_out_path": "none/out"}).fault
    monitor.put("/boot-source", boot_source(""))
    monitor.start()
    assert monitor.wait() == 0
    assert (monitor.directory / "out").read_text() == "started" and not monitor.console_bytes
    dropped = sum(line["uart"]["rate_limiter_dropped_bytes"] for line in metrics.lines)
    assert dropped == len(f": {USUAL_ENTRY}\n")


def test_later_serial_request_replaces_an_earlier_one(bare):
    bare.put("/serial", {"serial_out_path": "out", "rate_limiter": bucket(1)})
    bare.put("/serial", {})
    assert bare.boot().run("ram")


@pytest.mark.linux
def test_linux_sees_a_placeholder_become_a_disk(boot_linux, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "disk").write_bytes(b"swapped".ljust(8192))
    guest = boot_linux(drives=[dict(drive_id="d", path_on_host=tmp_path / "empty")])
    assert guest.check("cat /sys/block/vdb/size") == "0"
    assert patch_drive(guest.monitor, path_on_host=tmp_path / "disk").status == 204
    guest.check("until grep -qx 16 /sys/block/vdb/size; do sleep 0.1; done")
    assert guest.check("cat /dev/vdb") == "swapped"
