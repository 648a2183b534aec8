"""The host's side of the metadata service. Each monitor has a network namespace to itself."""

import json

import pytest

from harness.bare import boot_source
from harness.snapshot import StateFile

DEFAULTS = {"version": "V1", "ipv4_address": "169.254.169.254", "imds_compat": False}
CONFIG = {"version": "V2", "network_interfaces": ["b"], "ipv4_address": "169.254.170.2",
          "imds_compat": True}


def interface(name):
    return {"iface_id": name, "host_dev_name": f"tap-{name}"}


@pytest.fixture
def spawn(spawn_bare):
    def spawn(*args, interfaces=""):
        monitor = spawn_bare(*args, prefix=["unshare", "-rn"])
        for name in interfaces:
            monitor.put(f"/network-interfaces/{name}", interface(name))
        return monitor

    return spawn


def reported(monitor):
    return monitor.get("/vm/config")["mmds-config"]


def test_store_starts_empty_and_cannot_be_patched(monitor):
    assert monitor.get("/mmds") == {}
    assert "not initialized" in monitor.request("PATCH", "/mmds", {"a": 1}).fault
    monitor.put("/mmds", b"null")
    assert monitor.get("/mmds") == {}
    monitor.patch("/mmds", {"a": 1})
    assert monitor.get("/mmds") == {"a": 1}


def test_any_json_comes_back_compact_and_sorted(monitor):
    for sent, stored in [('{"b": [1, 0.1, null], "a": {"é": true, "d": -2}}',
                          '{"a":{"d":-2,"é":true},"b":[1,0.1,null]}'),
                         ('{"a": 1, "a": 2}', '{"a":2}'), ('"a\\u0000b"', '"a\\u0000b"'),
                         ("0.30000000000000004", "0.30000000000000004"), ("[ ]", "[]")]:
        monitor.put("/mmds", sent.encode())
        assert monitor.request("GET", "/mmds").body.decode() == stored


def test_patch_merges_as_in_rfc_7396(monitor):
    for before, patch, after in [
        ({"a": "b", "b": "c"}, {"a": None, "c": 1}, {"b": "c", "c": 1}),
        ({"a": {"b": "c", "e": 1}}, {"a": {"b": "d", "c": None}}, {"a": {"b": "d", "e": 1}}),
        ({"a": [{"b": "c"}]}, {"a": [None]}, {"a": [None]}),
        ({"e": None}, {"a": 1}, {"e": None, "a": 1}),
        ([1, 2], {"a": "b", "c": None}, {"a": "b"}),
        ({"a": "b"}, "text", "text"),
        ({}, {"a": {"bb": {"ccc": None}}}, {"a": {"bb": {}}}),
    ]:
        monitor.put("/mmds", before)
        monitor.patch("/mmds", patch)
        assert monitor.get("/mmds") == after


def test_misspelt_path_or_broken_body_leaves_the_data(monitor):
    monitor.put("/mmds/", {"a": 1})
    assert "PUT mmds/confg" in monitor.request("PUT", "/mmds/confg", CONFIG).fault
    assert "line 1" in monitor.request("PUT", "/mmds", b"{").fault
    assert monitor.get("/mmds") == {"a": 1}


@pytest.mark.parametrize("args, limit", [
    ([], 51200), (["--mmds-size-limit", 100], 100),
    (["--http-api-max-payload-size", 90000], 90000)])
def test_data_over_the_limit_gets_413_and_changes_nothing(spawn_monitor, args, limit):
    monitor = spawn_monitor(*args)
    half = {"a": "x" * (limit // 2)}
    room = limit - len(json.dumps(half | {"b": ""}, separators=",:"))
    monitor.put("/mmds", half)
    reply = monitor.request("PATCH", "/mmds", {"b": "y" * (room + 1)})
    assert reply.status == 413 and "--mmds-size-limit" in reply.json["fault_message"]
    assert monitor.get("/mmds") == half
    monitor.patch("/mmds", {"b": "y" * room})


def test_limit_holds_for_put_and_for_the_file(spawn_monitor, tmp_path):
    (tmp_path / "data").write_text('[ "ab" ]')
    monitor = spawn_monitor("--metadata", tmp_path / "data", "--mmds-size-limit", 6)
    assert monitor.request("PUT", "/mmds", ["abc"]).status == 413
    assert monitor.get("/mmds") == ["ab"]
    monitor = spawn_monitor("--metadata", tmp_path / "data", "--mmds-size-limit", 5, wait=False)
    assert monitor.wait() == 1 and "would take 6 bytes" in monitor.console


def test_config_replaces_the_last_and_only_v1_is_deprecated(spawn):
    monitor = spawn(interfaces="abc")
    assert "Deprecation" not in monitor.put("/mmds/config", CONFIG).headers
    assert reported(monitor) == CONFIG
    assert monitor.put("/mmds/config", {"network_interfaces": ["c", "a"]}).headers["Deprecation"]
    assert reported(monitor) == DEFAULTS | {"network_interfaces": ["a", "c"]}


def test_bad_config_is_refused_by_its_field_and_changes_nothing(spawn):
    monitor = spawn(interfaces="ab")
    for address in ("169.254.1.0", "169.254.254.255", CONFIG["ipv4_address"]):
        monitor.put("/mmds/config", CONFIG | {"ipv4_address": address})
    for field, values in {
        "network_interfaces": [[], ["a", "none"]],
        "ipv4_address": ["169.254.0.255", "169.254.255.0", "192.0.2.1", "169.254.01.1", "::1", ""],
    }.items():
        for value in values:
            body = {"network_interfaces": ["a"], field: value}
            assert field in monitor.request("PUT", "/mmds/config", body).fault
    assert reported(monitor) == CONFIG


def test_replaced_interface_loses_the_service_with_a_warning(spawn):
    monitor = spawn(interfaces="b")
    monitor.put("/mmds/config", CONFIG)
    monitor.put("/network-interfaces/b", interface("b"))
    assert reported(monitor) is None
    monitor.wait_for_console("has no metadata service")


@pytest.mark.kvm
def test_machine_started_without_the_service_refuses_its_routes(bare):
    bare.put("/mmds", {"a": 1})
    bare.boot()
    for method, body in [("GET", None), ("PUT", {}), ("PATCH", {})]:
        assert "no interface in /mmds/config" in bare.request(method, "/mmds", body).fault
    assert "after starting" in bare.request("PUT", "/mmds/config", CONFIG).fault


@pytest.mark.kvm
def test_config_file_and_metadata_file_start_the_service(spawn, tmp_path):
    (tmp_path / "data").write_text('{"a": "b"}')
    (tmp_path / "config").write_text(json.dumps({
        "mmds-config": CONFIG, "boot-source": boot_source("shell"), "drives": [],
        "network-interfaces": [interface("b")]}))
    monitor = spawn("--config-file", tmp_path / "config", "--metadata", tmp_path / "data")
    assert reported(monitor) == CONFIG
    # Sorting this many keys takes a system call that only a running machine's filter could lack.
    many = {str(number): "" for number in range(1000)}
    monitor.patch("/mmds", many)
    assert monitor.get("/mmds") == {"a": "b"} | many


@pytest.fixture
def saved(spawn, snapshots):
    monitor = spawn(interfaces="ab")
    monitor.put("/mmds/config", CONFIG)
    monitor.put("/mmds", {"secret": "the parent's own"})
    return snapshots("parent").take(monitor.boot())


@pytest.mark.kvm
def test_snapshot_keeps_the_config_and_loses_the_data(spawn, saved):
    assert b"parent's own" not in saved.state.read_bytes()
    clone = saved.load(spawn())
    assert reported(clone) == CONFIG and clone.get("/mmds") == {}

    clone = spawn()
    clone.put("/mmds", {"name": "second"})
    assert saved.load(clone).get("/mmds") == {"name": "second"}


@pytest.mark.kvm
@pytest.mark.parametrize("tags, value, cause", [
    ([1], 2, "version"), ([2], 0xc0000201, "link-local"), ([4, 1], b"z", "no interface 'z'")])
def test_saved_config_is_checked_as_a_request_is(spawn, saved, tags, value, cause):
    state = StateFile(saved.state)
    state.records.set([StateFile.MMDS, *tags], value)
    state.write(saved.state)
    assert cause in saved.refusal(spawn())


def test_failed_config_still_rules_out_a_load(monitor, snapshots):
    assert monitor.request("PUT", "/mmds/config", CONFIG).status == 400
    reply = monitor.request("PUT", "/snapshot/load", snapshots("none").load_body())
    assert "not allowed after configuring" in reply.fault
