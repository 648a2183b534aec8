"""hutch mcp: the protocol, and all that is refused before a machine is needed."""

import json
import os
import re
import select
import shlex
import signal
from subprocess import PIPE

import pytest

from harness.hutch import plant
from harness.mcp import serve
from harness.monitor import CHECKOUT, DEADLINE_S, wait_until

META = "io.modelcontextprotocol/"
PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
PONG = {"jsonrpc": "2.0", "id": 1, "result": {}}


def stateless(version="2026-07-28"):
    return {META + "protocolVersion": version, META + "clientCapabilities": {}}


@pytest.fixture(scope="module")
def client(module_hutch):
    with serve(module_hutch, "--image", "first", "--image", "second", "--exec-timeout", "1m") as it:
        yield it
        assert it.unclaimed == {}


@pytest.mark.parametrize("asked, agreed", [
    ("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"), ("2026-07-28", "2025-11-25"),
    (7, "2025-11-25"),
])
def test_handshake_agrees_on_a_revision(client, asked, agreed):
    result = client.ask("initialize", protocolVersion=asked, capabilities={})["result"]
    assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})
    assert result["serverInfo"]["name"] == "hutch" and "resultType" not in result


def test_request_that_names_its_revision_needs_no_handshake(client):
    found = client.ask("server/discover", _meta=stateless())["result"]
    assert "2026-07-28" in found["supportedVersions"] and found["resultType"] == "complete"
    error = client.ask("tools/list", _meta=stateless("2099-01-01"))["error"]
    assert (error["code"], error["data"]) == (
        -32022, {"supported": found["supportedVersions"], "requested": "2099-01-01"})
    error = client.ask("tools/list", _meta={META + "protocolVersion": "2026-07-28"})["error"]
    assert error["code"] == -32602


def test_manual_names_every_tool_and_argument(client):
    manual = (CHECKOUT / "docs/mcp.md").read_text().splitlines()
    tools = client.ask("tools/list")["result"]["tools"]
    assert {tool["name"] for tool in tools} == set(
        "create exec read_file write_file snapshot fork list remove".split())
    for tool in tools:
        row, = [line for line in manual if line.startswith(f"| `{tool['name']}` |")]
        assert all(f"`{name}`" in row for name in tool["inputSchema"]["properties"])


@pytest.mark.parametrize("line, id, code", [
    (b"{", None, -32700),
    (b'"\xff"', None, -32700),
    pytest.param(b"[" * 100000, None, -32700, id="deep"),
    (b'{"id": 1, "id": 2}', None, -32700),
    (b"[" + PING + b"]", None, -32600),
    (b"7", None, -32600),
    (b"{}", None, -32600),
    (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', None, -32600),
    (b'{"jsonrpc": "1.0", "id": "a", "method": "ping"}', "a", -32600),
    (b'{"jsonrpc": "2.0", "id": 0, "method": "ping\\u0000"}', 0, -32600),
    (b'{"jsonrpc": "2.0", "id": 0, "method": "ping", "params": []}', 0, -32602),
    (b'{"jsonrpc": "2.0", "id": 0, "method": "resources/list"}', 0, -32601),
    (b'{"jsonrpc": "2.0", "id": 0, "method": "tools/call"}', 0, -32602),
    (b'{"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": {"name": "x"}}', 0, -32602),
    pytest.param(PING + b" " * (16 << 20), None, -32600, id="long"),
])
def test_bad_message_is_refused_and_the_next_is_served(client, line, id, code):
    client.send(line + b"\n" + PING)
    assert client.response(id)["error"]["code"] == code
    assert client.receive() == PONG


def test_notifications_and_responses_get_no_answer(client):
    client.notify("notifications/initialized")
    client.notify("notifications/cancelled")
    client.notify("tools/call", params={"name": "list"})
    client.cancel("unknown")
    client.send(b'\n\r\n{"jsonrpc": "2.0", "id": 5, "error": {}}\n' + PING + b"\r")
    assert client.receive() == PONG


@pytest.mark.parametrize("tool, arguments, cause", [
    ("create", dict(image="third"), "has not allowed image 'third'"),
    ("create", dict(image="first\0"), "with no NUL"),
    ("create", dict(image="first", snapshot="s"), "not both"),
    ("create", dict(mount="/:/host"), "no argument 'mount': this tool takes image, snapshot"),
    ("create", dict(memory="8G"), "no argument 'memory'"),
    ("fork", dict(sandbox="s", allow=["example.com"]), "no argument 'allow'"),
    ("list", {"x" + "é" * 100: 1}, "takes none"),
    ("exec", dict(sandbox="s"), "'command' must be a string"),
    ("exec", dict(sandbox=None, command=""), "'sandbox' must be a string"),
    ("exec", dict(sandbox="s", command="x" * 65001), "at most 65,000 bytes"),
    ("exec", dict(sandbox="s", command="", timeout_seconds=61), "at most 60 s"),
    ("exec", dict(sandbox="s", command="", timeout_seconds=2**61), "at most 60 s"),
    ("exec", dict(sandbox="s", command="", timeout_seconds=-1), "not negative"),
    ("exec", dict(sandbox="s", command="", env=["HOME"]), "'env' must be an object"),
    ("exec", dict(sandbox="s", command="", env={"HOME": None}), "'env' must be an object"),
    ("exec", dict(sandbox="s", command="", env={"A" * 40000: "", "B" * 40000: ""}), "bytes in all"),
    ("exec", dict(sandbox="s", command="", env={"A=B": ""}), "'env' must be an object"),
    ("read_file", dict(sandbox="s", path="/", base64="yes"), "true or false"),
])
def test_call_that_is_malformed_or_asks_for_more_is_told_why(client, tool, arguments, cause):
    assert cause in client.refusal(tool, **arguments)


def test_what_the_server_did_not_make_is_out_of_reach(hutch):
    with serve(hutch) as client:
        spec = dict(labels=dict(mcp=str(client.process.pid)))
        planted = [plant(hutch, f"{kind}/theirs", spec=spec) for kind in ("sandboxes", "snapshots")]
        for tool, arguments in [
            ("exec", dict(sandbox="theirs", command="true")),
            ("read_file", dict(sandbox="theirs", path="/a")),
            ("write_file", dict(sandbox="theirs", path="/a", content="")),
            ("snapshot", dict(sandbox="theirs")),
            ("fork", dict(sandbox="theirs")),
            ("create", dict(snapshot="theirs")),
            ("remove", dict(name="theirs")),
        ]:
            assert "this server has no" in client.refusal(tool, **arguments)
        listing = client.call("list")
        assert (listing["sandboxes"], listing["snapshots"]) == ([], [])
    assert all(directory.exists() for directory in planted)


def test_list_shows_what_is_allowed_and_no_path_of_the_hosts(hutch, tmp_path):
    with serve(hutch, "--image", "py", "--mount", f"{tmp_path}:/src:ro", "--allow", "a.example:22",
               "--max-sandboxes", "2", "--max-snapshots", "3", "--max-output", "99") as client:
        assert client.call("list")["allowed"] == dict(
            images=["py"], hosts=["a.example:22"], mounts=[dict(path="/src", read_only=True)],
            sandboxes=2, snapshots=3, output_bytes=99, timeout_seconds=600)


def test_guides_lines_for_agents_start_a_server(hutch, project):
    guide = (CHECKOUT / "docs/guide.md").read_text()
    lines = re.findall(r"^\w+ mcp add hutch -- (.*)", guide.replace("$PWD", str(project)), re.M)
    entry = json.loads(re.search(r"```json\n(.*?)```", guide, re.S)[1])["mcpServers"]["hutch"]
    assert lines
    for words in [*map(shlex.split, lines), [entry["command"], *entry["args"]]]:
        assert words[:2] == ["hutch", "mcp"]
        with serve(hutch, *words[2:], cwd=project) as client:
            assert client.call("list")["allowed"]["mounts"] == [dict(path="/src", read_only=False)]


@pytest.mark.parametrize("options, cause", [
    (["--mount", "/:/host"], "--force-mount"),
    (["--allow", "https://example.com/"], "--allow"),
    (["--max-sandboxes", "0"], "from 1 to 100"),
    (["--max-output", "1k"], "not a number of bytes"),
    (["--snapshot", "theirs"], "unknown option"),
])
def test_operators_mistake_stops_the_server_from_starting(hutch, options, cause):
    assert cause in hutch.refusal("mcp", *options)


def test_failed_create_gives_its_cause_and_its_place_back(hutch):
    with serve(hutch, "--image", "absent", "--max-sandboxes", "1") as client:
        cause = hutch.refusal("create", "--image", "absent")
        for _ in range(20):
            assert f"hutch: {client.refusal('create', image=None)}\n" == cause


def test_streams_may_be_files_and_the_last_line_needs_no_end(hutch, tmp_path):
    (tmp_path / "in").write_bytes(b"\n".join([PING] * 5000))
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        assert hutch("mcp", stdin=source, stdout=sink).returncode == 0
    assert list(map(json.loads, (tmp_path / "out").read_text().splitlines())) == [PONG] * 5000


def test_client_that_reads_nothing_is_held_back_and_a_signal_still_ends_the_server(hutch):
    request = PING.replace(b"ping", b"tools/list") + b"\n"
    with hutch.start("mcp", stdin=PIPE, bufsize=0) as server:
        os.set_blocking(server.stdin.fileno(), False)
        assert server.stdin.write(request) and select.select([server.stdout], [], [], DEADLINE_S)[0]
        sent = 0
        while select.select([], [server.stdin], [], 0.5)[1]:
            sent += server.stdin.write(request) or 0
            assert sent < 1 << 20
        server.terminate()
        assert server.wait(DEADLINE_S) == 128 + signal.SIGTERM


def test_server_ends_when_its_reader_has_left(hutch):
    with hutch.start("mcp", stdin=PIPE, bufsize=0) as server:
        server.stdout.close()
        server.stdin.write(PING + b"\n")
        wait_until(lambda: server.poll() is not None, "the server's end")
        assert (server.returncode, server.stderr.read()) == (0, b"")
