"""What the routes do. test_openapi.py tries every field with every kind of bad value."""

import os
import re

import pytest

from harness.bare import boot_source
from harness.monitor import VMM, Connection

AFTER = "The requested operation is not supported after starting the microVM."
BEFORE = "The requested operation is not supported before starting the microVM."
MACHINE = {"vcpu_count": 1, "mem_size_mib": 128, "smt": False, "track_dirty_pages": False,
           "huge_pages": "None"}
START = {"action_type": "InstanceStart"}


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "a dïsk"
    path.write_bytes(bytes(4096))
    return str(path)


def drive(name, path, **fields):
    return {"drive_id": name, "path_on_host": path, "is_root_device": False} | fields


def refusal(monitor, method, path, body):
    """The message of a refusal, which must have changed nothing."""
    before = monitor.get("/vm/config")
    fault = monitor.request(method, path, body).fault
    assert monitor.get("/vm/config") == before
    return fault


def test_fresh_monitor_describes_itself(spawn_monitor):
    monitor = spawn_monitor("--id", "vm-1")
    assert monitor.get("/") == {"id": "vm-1", "state": "Not started", "vmm_version": "1.16.1",
                                "app_name": "Firecracker"}
    unset = ["balloon", "cpu-config", "entropy", "logger", "memory-hotplug", "metrics",
             "mmds-config", "vsock"]
    assert monitor.get("/vm/config") == dict.fromkeys(unset) | {
        "machine-config": MACHINE, "drives": [], "network-interfaces": [], "pmem": [],
        "boot-source": {"kernel_image_path": "", "initrd_path": None, "boot_args": None}}


def test_put_resets_what_it_leaves_out_and_patch_keeps_it(monitor):
    monitor.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 64, "track_dirty_pages": True})
    monitor.patch("/machine-config", {"mem_size_mib": 32, "track_dirty_pages": None})
    assert monitor.get("/machine-config") == MACHINE | dict(vcpu_count=2, mem_size_mib=32,
                                                            track_dirty_pages=True)
    monitor.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 128})
    assert monitor.get("/machine-config") == MACHINE


@pytest.mark.parametrize("body, cause", [
    ({"mem_size_mib": 64, "vcpu_count": 33}, "vcpu_count must be from 1 to 32, not 33"),
    pytest.param({"mem_size_mib": 64, "vcpu_count": 3, "smt": True}, "vcpu_count must be 1 or even",
                 marks=pytest.mark.x86_64),
    pytest.param({"mem_size_mib": 64, "vcpu_count": 2, "smt": True}, "smt is supported on x86_64",
                 marks=pytest.mark.aarch64),
    ({"vcpu_count": 2, "mem_size_mib": 2**44}, "mem_size_mib must be from 1 to"),
    ({"vcpu_count": 2**32 + 1}, "vcpu_count must be from 1 to 32"),
    ({"vcpu_count": 2, "Smt": True}, "unknown field 'Smt'"),
    (b'{"vcpu_count": 2, "vcpu_count": 4}', "'vcpu_count': duplicate field"),
    (b'{"vcpu_count": 2, "mem_size_mib": 1e999}', "'mem_size_mib': the number is too big"),
    (b'{"vcpu_count": 2} {}', "end of file expected"),
    (b'{"vcpu_count": 2,\n}', "line 2"),
    (b'{"vcpu_count": 2, "\xff": 1}', "unable to decode byte 0xff"),
    (b'{"vcpu_count": 2, "smt": ' + b"[" * 25000 + b"]" * 25000 + b"}", "nesting depth"),
    ({"vcpu_count": 2, "é" * 2000: 1}, "unknown field 'éé"),
    ({"vcpu_count": 2, "huge_pages": "2M", "mem_size_mib": 3}, "must be even with huge_pages"),
    ({"vcpu_count": 2, "cpu_template": "T2"}, "static CPU template, such as T2, is not supported"),
    ({"vcpu_count": 2, "cpu_template": "V1N1"}, "such as V1N1, is not supported"),
], ids=lambda value: ascii(value) if isinstance(value, str) else "")
def test_patch_with_a_good_and_a_bad_part_changes_nothing(monitor, body, cause):
    assert cause in refusal(monitor, "PATCH", "/machine-config", body)


def test_what_is_put_is_reported(monitor, disk):
    source = {"kernel_image_path": str(VMM), "initrd_path": disk, "boot_args": ""}
    full = drive("b", disk, is_root_device=True, is_read_only=True, partuuid="0eaa91a0-01",
                 cache_type="Writeback", io_engine="Sync", rate_limiter=None, socket=None)
    vsock = {"guest_cid": 2**32 - 2, "uds_path": "v.sock"}
    monitor.put("/boot-source", source)
    monitor.put("/drives/a", drive("a", disk))
    monitor.put("/drives/b", full)
    monitor.put("/vsock", vsock)
    monitor.put("/entropy", {})
    plain = full | drive("a", disk, is_read_only=False, partuuid=None, cache_type="Unsafe")
    assert monitor.get("/vm/config").items() >= {
        "boot-source": source, "drives": [full, plain], "vsock": vsock,
        "entropy": {"rate_limiter": None}}.items()


@pytest.mark.parametrize("name", ["root_fs", "root-fs", "disqué", "x" * 127], ids=ascii)
def test_same_id_replaces_a_drive(monitor, disk, name):
    monitor.put(f"/drives/{name}", drive(name, disk))
    monitor.put(f"/drives/{name}/", drive(name, disk, is_read_only=True))
    drives = monitor.get("/vm/config")["drives"]
    assert [(d["drive_id"], d["is_read_only"]) for d in drives] == [(name, True)]


@pytest.mark.parametrize("path, name, cause", [
    ("/drives", "a", "the id is missing"),
    ("/drives/", "a", "the id is missing"),
    ("/drives/a.b", "a.b", "only letters, digits"),
    ("/drives/a", "ab", "drive_id is 'ab' in the body, but 'a' in the path"),
    ("/drives/ab", "a", "drive_id is 'a' in the body, but 'ab' in the path"),
])
def test_id_must_be_well_formed_and_the_same_in_path_and_body(monitor, disk, path, name, cause):
    assert cause in refusal(monitor, "PUT", path, drive(name, disk))


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: None],
                         ids=["fifo", "directory", "missing"])
def test_path_that_is_no_file_is_refused_at_once(monitor, disk, tmp_path, make):
    bad = str(tmp_path / "bad")
    make(bad)
    monitor.put("/boot-source", {"kernel_image_path": disk})
    monitor.put("/drives/a", drive("a", disk))
    for path, body in [
        ("/boot-source", {"kernel_image_path": bad}),
        ("/boot-source", {"kernel_image_path": VMM, "initrd_path": bad}),
        ("/drives/a", drive("a", bad)),
        ("/drives/a", drive("a", bad, is_read_only=True)),
        ("/vsock", {"guest_cid": 3, "uds_path": f"{bad}/none/v"}),
        ("/logger", {"log_path": f"{bad}/none/log"}),
    ]:
        assert bad in refusal(monitor, "PUT", path, body)


@pytest.mark.lab
def test_interfaces_are_reported_and_a_replaced_one_moves_last(monitor):
    unset = dict.fromkeys(["guest_mac", "mtu", "rx_rate_limiter", "tx_rate_limiter"])
    first = {"iface_id": "1", "host_dev_name": "api-tap1", "guest_mac": "06:00:ac:10:00:02"}
    second = {"iface_id": "2", "host_dev_name": "api-tap2", "mtu": 9000}
    monitor.put("/network-interfaces/1", first | {"guest_mac": "06:00:AC:10:00:02"})
    monitor.put("/network-interfaces/2", second | {"rx_rate_limiter": {}})
    assert monitor.get("/vm/config")["network-interfaces"] == [unset | first, unset | second]
    twin = second | {"guest_mac": first["guest_mac"]}
    assert "guest_mac" in refusal(monitor, "PUT", "/network-interfaces/2", twin)
    monitor.put("/network-interfaces/1", first)
    assert monitor.get("/vm/config")["network-interfaces"] == [unset | second, unset | first]


def test_vhost_user_drive_is_refused_as_such(monitor):
    body = {"drive_id": "a", "is_root_device": False, "socket": "s"}
    assert "vhost-user drive is not supported yet" in refusal(monitor, "PUT", "/drives/a", body)


def test_deprecated_field_is_flagged_in_the_reply(monitor):
    vsock = {"guest_cid": 3, "uds_path": "v.sock"}
    assert monitor.put("/vsock", vsock | {"vsock_id": "1"}).headers["Deprecation"] == "true"
    assert "Deprecation" not in monitor.put("/vsock", vsock | {"vsock_id": None}).headers


@pytest.mark.parametrize("path", ["v.sock", "./v.sock"])
@pytest.mark.parametrize("removed", [False, True])
def test_vsock_that_is_put_again_listens_even_if_its_socket_was_removed(monitor, path, removed):
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": "v.sock"})
    if removed:
        (monitor.directory / "v.sock").unlink()
    monitor.put("/vsock", {"guest_cid": 4, "uds_path": path})
    Connection(monitor.directory / "v.sock").close()


def test_vsock_that_moves_leaves_another_file_at_its_old_path_alone(monitor):
    old = monitor.directory / "old"
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": old})
    old.unlink()
    old.write_text("mine")
    assert "in use" in monitor.request("PUT", "/vsock", {"guest_cid": 3, "uds_path": old}).fault
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": "new"})
    assert old.read_text() == "mine"


def test_logger_keeps_what_is_left_out_but_the_level(spawn_monitor, tmp_path):
    monitor, log = spawn_monitor("--id", "vm-1"), tmp_path / "log"
    monitor.put("/logger", {"log_path": log, "level": "wARNING", "show_level": True})
    monitor.put("/entropy", {})
    monitor.request("GET", "/first")
    monitor.put("/logger", {"show_log_origin": True})
    monitor.put("/logger", {"module": "devices/"})
    monitor.request("GET", "/second")
    time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}"
    assert re.fullmatch(rf"{time} \[vm-1:fc_api:ERROR\] .*GET first\.\n"
                        rf"{time} \[vm-1:fc_api:INFO:api/server\.c:\d+\] .*PUT /logger\.\n",
                        log.read_text())


def test_log_fifo_needs_no_reader_and_never_blocks(monitor, tmp_path):
    os.mkfifo(tmp_path / "log")
    monitor.put("/logger", {"log_path": tmp_path / "log"})
    with open(os.open(tmp_path / "log", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
        while fifo.write(bytes(4096)):
            pass
    assert monitor.request("GET", "/logged").fault


@pytest.mark.parametrize("method, path, body", [
    ("PATCH", "/vm", {"state": "Paused"}),
    ("PATCH", "/drives/a", {"drive_id": "a", "path_on_host": "disk"}),
    ("PATCH", "/network-interfaces/a", {"iface_id": "a"}),
    ("PUT", "/actions", {"action_type": "FlushMetrics"}),
    ("PUT", "/actions", {"action_type": "SendCtrlAltDel"}),
])
def test_request_for_a_running_machine_is_refused_before_boot(monitor, method, path, body):
    assert refusal(monitor, method, path, body) == BEFORE


@pytest.mark.kvm
def test_configuration_is_refused_after_boot(bare, disk):
    bare.boot()
    for method, path, body in [
        ("PUT", "/actions", START),
        ("PUT", "/boot-source", boot_source("")),
        ("PUT", "/machine-config", MACHINE),
        ("PATCH", "/machine-config", {"vcpu_count": 2}),
        ("PUT", "/vsock", {"guest_cid": 3, "uds_path": "v.sock"}),
        ("PUT", "/entropy", {}),
        ("PUT", "/logger", {}),
        ("PUT", "/metrics", {"metrics_path": "metrics"}),
        ("PUT", "/serial", {}),
    ]:
        assert refusal(bare, method, path, body) == AFTER
    assert refusal(bare, "PUT", "/drives/a", drive("a", disk)).startswith(
        f"{AFTER} PCI is not enabled")


@pytest.mark.kvm
def test_failed_start_can_be_mended_and_the_state_follows_pauses(bare, disk):
    assert "boot" in refusal(bare, "PUT", "/actions", START)
    bare.put("/boot-source", {"kernel_image_path": disk})
    assert disk in refusal(bare, "PUT", "/actions", START)
    assert bare.get("/")["state"] == "Not started"
    bare.boot()
    assert bare.get("/")["state"] == "Running"
    for state, shown in [("Paused", "Paused")] * 2 + [("Resumed", "Running")] * 2:
        bare.patch("/vm", {"state": state})
        assert bare.get("/")["state"] == shown
