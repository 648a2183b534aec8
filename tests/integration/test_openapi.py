"""Holds api/openapi.yaml and the monitor together: its tables, and what it does when it runs."""

import json
import re
import subprocess

import pytest
import yaml

from harness.bare import BareGuest
from harness.memory import BALLOON
from harness.monitor import BUILD, CHECKOUT, VMM, Monitor

# The C loader is many times faster, and this is parsed whenever tests are collected.
DOCUMENT = yaml.load((CHECKOUT / "api/openapi.yaml").read_text(), yaml.CSafeLoader)
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}

# Keywords that the tables have no counterpart of. Defaults and patterns are tested by behaviour.
NOT_IN_TABLES = {"description", "default", "format", "pattern", "minProperties", "x-extension"}

TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


def resolve(node):
    """Follows references, at any depth."""
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return resolve(DOCUMENT["components"][kind][name])
    node = {key: resolve(value) for key, value in node.items()}
    for part in node.pop("allOf", []):
        node |= resolve(part)
    return node


def schema_of(message):
    return resolve(message)["content"]["application/json"]["schema"]


def typed_bodies():
    """By operation. A schema with no type takes any JSON."""
    bodies = {key: schema_of(operation["requestBody"])
              for key, operation in OPERATIONS.items() if "requestBody" in operation}
    return {key: schema for key, schema in bodies.items() if "type" in schema}


def comparable(schema):
    schema = {key: value for key, value in schema.items() if key not in NOT_IN_TABLES}
    schema["required"] = sorted(schema.get("required", []))
    if "enum" in schema:
        schema["enum"] = [name for name in schema["enum"] if name is not None]
    if "items" in schema:
        schema["items"] = comparable(schema["items"])
    if "properties" in schema:
        schema["properties"] = {k: comparable(v) for k, v in schema["properties"].items()}
    return schema


def assert_conforms(value, schema):
    if value is None:
        assert schema.get("nullable"), schema
        return
    if "type" not in schema:
        return
    assert type(value) is TYPES[schema["type"]], (value, schema)
    assert value in schema.get("enum", [value])
    if isinstance(value, list):
        for item in value:
            assert_conforms(item, schema["items"])
    if isinstance(value, dict):
        assert set(schema.get("required", [])) <= set(value) <= set(schema["properties"])
        for name, member in value.items():
            assert_conforms(member, schema["properties"][name])


def bad_values(schema):
    """Yields the name of a field within the schema, or "", and a value that is bad there alone."""
    kind = TYPES[schema["type"]]
    for value in ({}, [], "1", 1, True, 1.5, None):
        if type(value) is not kind and not (value is None and schema.get("nullable")):
            yield "", value
    if kind is int:
        yield from (("", n) for n in (schema["minimum"] - 1, 2**63, 2**64, 10**400))
    if "maximum" in schema:
        yield "", schema["maximum"] + 1
    if "minLength" in schema:
        yield "", ""
    if "maxLength" in schema:
        yield "", "x" * (schema["maxLength"] + 1)
    if kind is str:
        yield "", "a\0b"
    if "enum" in schema or "pattern" in schema:
        yield "", "bogus"
    if "enum" in schema and "x-any-case" not in schema:
        yield "", schema["enum"][0].swapcase()
    if schema.get("additionalProperties") is False:
        yield "bogus", minimal_value(schema) | {"bogus": 1}
    for name in schema.get("required", []):
        yield name, {k: v for k, v in minimal_value(schema).items() if k != name}
    for name, member in schema.get("properties", {}).items():
        for inner, value in bad_values(member):
            yield inner or name, minimal_value(schema) | {name: value}


def minimal_value(schema):
    if schema["type"] == "object":
        return {k: minimal_value(schema["properties"][k]) for k in schema.get("required", [])}
    if schema["type"] == "string":
        return schema.get("enum", ["x"])[0]
    if schema["type"] == "array":
        return [minimal_value(schema["items"])]
    return schema.get("minimum", False)


@pytest.fixture(scope="module")
def tables():
    return json.loads(subprocess.check_output([BUILD / "tests/integration/describe-api"]))


@pytest.fixture(scope="module")
def configured():
    """A monitor with something in every part of its configuration that needs no privilege."""
    with Monitor() as monitor:
        (monitor.directory / "disk").write_bytes(bytes(512))
        monitor.put("/boot-source", {"kernel_image_path": VMM})
        monitor.put("/drives/x", {"drive_id": "x", "is_root_device": True, "path_on_host": "disk"})
        monitor.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
        monitor.put("/entropy", {})
        monitor.put("/balloon", BALLOON)
        yield monitor


def test_routes_are_the_same(tables):
    routes = {(r["method"], r["path"]): r["phase"] for r in tables["routes"] if r["built"]}
    assert routes == {key: operation.get("x-phase") for key, operation in OPERATIONS.items()}


def test_bodies_have_the_same_fields_types_and_ranges(tables):
    routes = [route for route in tables["routes"] if route["body"]]
    bodies = {(route["method"], route["path"]): comparable(route["body"]) for route in routes}
    assert bodies == {key: comparable(schema) for key, schema in typed_bodies().items()}


def test_config_file_has_the_same_keys(tables):
    documented = resolve(DOCUMENT["components"]["schemas"]["FullVmConfiguration"])
    assert comparable(tables["config"]) == comparable(documented)


def test_unsupported_routes_are_the_same_and_say_so(tables, configured):
    listed = {(m.upper(), path) for path, ms in DOCUMENT["x-not-supported"].items() for m in ms}
    assert listed == {(r["method"], r["path"]) for r in tables["routes"] if not r["built"]}
    for method, path in listed:
        body = {} if method in ("PUT", "PATCH") else None
        assert "not supported yet" in configured.request(method, path, body).fault


def test_replies_are_as_documented(configured):
    for (method, path), operation in OPERATIONS.items():
        if method == "GET" and operation.get("x-phase") != "after":
            assert_conforms(configured.get(path), schema_of(operation["responses"]["200"]))
        refusal = configured.request(method, path, b"?")
        assert_conforms(refusal.json, schema_of(operation["responses"]["400"]))
    assert configured.get("/version")["firecracker_version"] == DOCUMENT["info"]["version"]


@pytest.mark.kvm
def test_replies_of_a_booted_machine_are_as_documented():
    with BareGuest() as guest:
        guest.put("/balloon", BALLOON)
        guest.boot().patch("/vm", {"state": "Paused"})
        for (method, path), operation in OPERATIONS.items():
            if method == "GET" and operation.get("x-phase") == "after":
                assert_conforms(guest.get(path), schema_of(operation["responses"]["200"]))


@pytest.mark.parametrize("name", ["MachineConfiguration", "Drive"])
def test_defaults_are_as_documented(configured, name):
    config = configured.get("/vm/config")
    actual = config["drives"][0] if name == "Drive" else config["machine-config"]
    fields = DOCUMENT["components"]["schemas"][name]["properties"]
    defaults = {key: field["default"] for key, field in fields.items() if "default" in field}
    assert defaults and defaults.items() <= actual.items()


@pytest.mark.parametrize("method, path", typed_bodies())
def test_every_bad_value_is_refused_by_name_and_changes_nothing(configured, method, path):
    before = configured.get("/vm/config")
    with configured.connect() as connection:
        for name, body in bad_values(schema_of(OPERATIONS[method, path]["requestBody"])):
            reply = connection.request(method, re.sub("{.*}", "x", path), json.dumps(body).encode())
            assert (name or "the body must be an object") in reply.fault, body
    assert configured.get("/vm/config") == before
