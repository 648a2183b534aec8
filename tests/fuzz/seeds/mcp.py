import json

from fuzz.seeds import pack, steps

# What the first two calls make, with the made-up randomness of fuzz.c.
SANDBOX, SNAPSHOT = "mcp-7b1dcdaf", "snap-a1b965f4"
META = "io.modelcontextprotocol/"
TEXT = "aé€\U0001f600".encode() * 9 + b"\xff \xed\xa0\x80 \xe0\x80\x80 \xf4\x90\x80\x80 \xe2"


def line(message):
    return b"\0\0" + json.dumps(message, separators=",:").encode() + b"\n"


def request(method, number=1, **params):
    return line({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


def call(tool, number=1, **arguments):
    return request("tools/call", number, name=tool, arguments=arguments)


def prints(worker, data, stream=0):
    return pack("BBB", 1, worker, stream) + data


def reports(worker, exit_code=0):
    return pack("BBB", 2, worker, exit_code)


def ends(worker):
    return pack("BB", 3, worker)


def seeds():
    def revision(version):
        return {META + "protocolVersion": version, META + "clientCapabilities": {}}

    def in_sandbox(tool, *rest, **arguments):
        return steps(b"", call("create"), reports(0), call(tool, sandbox=SANDBOX, **arguments),
                     *rest)

    cancel = line({"jsonrpc": "2.0", "method": "notifications/cancelled",
                   "params": {"requestId": 1}})
    yield "handshake", steps(b"", request("initialize", protocolVersion="2025-03-26"),
                             request("ping", "a"), request("nothing"))
    yield "stateless", steps(b"", *(request(method, _meta=revision("2026-07-28"))
                                    for method in ("server/discover", "tools/list")),
                             request("ping", _meta=revision("1999")))
    yield "malformed", steps(b"", b"\0\0{\n\r\n", line([]), line({"result": 1}), line({"id": []}),
                             line({"id": 1}), call("nothing"), call("exec", other=1), call("exec"),
                             line({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": 1}))
    yield "exec", in_sandbox("exec", prints(1, TEXT), prints(1, b"x", 1), reports(1), ends(1),
                             command="true", stdin="\0", env={"A": "b"}, timeout_seconds=1)
    yield "read", in_sandbox("read_file", prints(1, TEXT), reports(1), path="/a", offset=1)
    yield "read-base64", in_sandbox("read_file", prints(1, TEXT), reports(1), path="a", base64=True)
    yield "write", in_sandbox("write_file", prints(1, TEXT, 1), reports(1, 1), path="a", content="")
    yield "snapshot", in_sandbox("snapshot", reports(1), call("create", snapshot=SNAPSHOT),
                                 call("list", 2), call("snapshot", 2, sandbox=SANDBOX),
                                 call("fork", 2, sandbox=SANDBOX), call("remove", 2, name=SANDBOX),
                                 ends(0), call("remove", 2, name=SANDBOX))
    yield "cancelled", steps(b"", call("create"), call("create"), cancel, reports(0), cancel,
                             call("create", image="a"), call("fork", sandbox="a"))
    yield "base64", steps(b"", b"\4\0aHV0\r\nY2g=")
