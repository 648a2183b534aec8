import json

from fuzz.seeds import pack, steps

CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nA: b\r\n\r\n"
MESSAGES = {
    "pipelined": b"\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\nGET http://a/b HTTP/1.0\r\n"
                 b"Connection: keep-alive, close\r\n\r\n",
    "body": b"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2 \r\n\r\n{}",
    "chunked": b"PUT /mmds HTTP/1.1\r\n" + CHUNKED,
    "two-lengths": b"PUT / HTTP/1.1\r\nContent-Length: 1\r\n" + CHUNKED,
    "long-line": b"GET /" + b"a" * 1020 + b" HTTP/1.1\r\n\r\n",
}

BUCKET = {"size": 1000, "refill_time": 100, "one_time_burst": 5}
LIMITS = {"bandwidth": BUCKET, "ops": BUCKET}
CPU = {"kvm_capabilities": ["7", "!56"],
       "cpuid_modifiers": [{"leaf": "0x1", "subleaf": "0b0", "flags": 0,
                            "modifiers": [{"register": "ecx", "bitmap": "0b0_x1"}]}],
       "msr_modifiers": [{"addr": "0x10a", "bitmap": "0b1x0"}]}
DRIVE = {"drive_id": "d", "path_on_host": "file", "is_root_device": True, "layers": ["top"],
         "cache_type": "Writeback", "io_engine": "Sync", "partuuid": "1-2", "rate_limiter": LIMITS}
INTERFACE = {"iface_id": "e", "host_dev_name": "tap0", "guest_mac": "06:00:00:00:00:01",
             "mtu": 1400, "rx_rate_limiter": LIMITS}
OBJECTS = {
    "logger": {"level": "Warning", "show_level": True, "module": "api"},
    "machine-config": {"vcpu_count": 2, "mem_size_mib": 8, "smt": False, "huge_pages": "None",
                       "cpu_template": "None"},
    "boot-source": {"kernel_image_path": "file", "initrd_path": None, "boot_args": "a"},
    "vsock": {"guest_cid": 3, "uds_path": "v", "vsock_id": "old"},
    "entropy": {"rate_limiter": LIMITS},
    "balloon": {"amount_mib": 1, "deflate_on_oom": True, "stats_polling_interval_s": 1},
    "cpu-config": CPU,
}
SERVICE = {"version": "V2", "network_interfaces": ["e"], "ipv4_address": "169.254.7.7"}


def http():
    for name, message in MESSAGES.items():
        yield name, pack("BBH", 0, 0, 100) + message
    yield "long-head", pack("BBH", 0, 99, 0) + b"GET / HTTP/1.1\r\n" + b"A: %0999d\r\n" % 0 * 9
    yield "responses", pack("BBH", 1, 2, 100) + (
        b"HTTP/1.1 204 \r\n\r\nHTTP/1.1 200 OK\r\n" + CHUNKED + b"HTTP/1.0 400 Bad\r\n\r\n")


def text(value):
    return value if isinstance(value, bytes) else json.dumps(value, separators=",:").encode()


def request(line, body=b""):
    return b"\1\0" + line.encode() + b"\n" + text(body)


def raw(data):
    return b"\0\0" + data


def write_file(value=b"contents"):
    return b"\5\0" + text(value)


def config(value):
    return b"\6\0" + text(value)


def requests():
    report, stall, shut = request("GET /vm/config"), pack("BBH", 4, 0, 11000), b"\3\0x"
    for name, message in MESSAGES.items():
        yield name, steps(raw(message[:-2]), raw(message[-2:]), stall)
    yield "stalled", steps(raw(b"GET /"), stall, stall)
    yield "crowd", b"\7\0\xff\xff"
    yield "cut-off", steps(raw(b"GET /"), shut)
    yield "unread", steps(raw(b"GET /vm/config HTTP/1.1\r\n\r\n" * 400), stall)
    for name, value in OBJECTS.items():
        yield name, steps(write_file(), request(f"PUT /{name}", value), request(f"GET /{name}"),
                          report)
    for name, (line, body) in {
        "drive": ("PUT /drives/d", DRIVE),
        "other-id": ("PUT /drives/e", DRIVE),
        "drive-update": ("PATCH /drives/d", {"drive_id": "d", "rate_limiter": {}}),
        "machine-update": ("PATCH /machine-config", {"mem_size_mib": 4}),
        "wrong-types": ("PUT /machine-config", {"vcpu_count": "1", "mem_size_mib": 1.5, "x": []}),
        "arm-cpu": ("PUT /cpu-config", {"reg_modifiers": [{"addr": "0x1", "bitmap": "0b1"}],
                                        "vcpu_features": [{"index": 0, "bitmap": "0b1"}]}),
        "serial": ("PUT /serial", {"rate_limiter": BUCKET}),
        "start": ("PUT /actions", {"action_type": "InstanceStart"}),
        "flush": ("PUT /actions", {"action_type": "FlushMetrics"}),
        "pause": ("PATCH /vm", {"state": "Paused"}),
        "save": ("PUT /snapshot/create", {"snapshot_path": "s", "snapshot_type": "Diff",
                                          "drives": [{"drive_id": "d", "top_layer": "t"}]}),
        "load": ("PUT /snapshot/load", {"snapshot_path": "file", "mem_file_path": "file",
                                        "drive_overrides": [{"drive_id": "d", "layers": ["a"]}]}),
        "unbuilt": ("PUT /pmem/a", {}),
        "bad-json": ("PUT /vsock", b'{"a": {"b": [1, "\\"\xff'),
        "huge-number": ("PUT /vsock", b'{"guest_cid": 99999999999999999999}'),
        "duplicate": ("PUT /vsock", b'{"guest_cid":3,"guest_cid":3}'),
        "trailing-comma": ("PUT /vsock", b'{"guest_cid":3,\n}'),
        "comment": ("PUT /vsock", b"{// none\n}"),
        "escape": ("PUT /vsock", rb'{"uds_path":"C:\v"}'),
        "nul": ("PUT /vsock", {"uds_path": "\0"}),
        "missing": ("PUT /vsock", {}),
        "out-of-range": ("PUT /machine-config", {"vcpu_count": 999}),
        "no-such-choice": ("PUT /logger", {"level": "Loud"}),
        "bad-mac": ("PUT /network-interfaces/e", INTERFACE | {"guest_mac": "6"}),
        "bad-id": ("PUT /drives/d.", DRIVE),
        "no-id": ("PUT /drives", DRIVE),
        "unknown-field": ("PUT /entropy", {"rate_limiter": {"ops": BUCKET | {"x": 1}}}),
        "deep": ("PUT /mmds", b"[" * 130 + b"]" * 130),
        "not-utf-8": ("GET /\xe9\U0001f600", b""),
    }.items():
        yield name, steps(write_file(), request(line, body), report)
    yield "metadata", steps(request("PUT /network-interfaces/e", INTERFACE),
                            request("PUT /mmds/config", SERVICE), request("PUT /mmds", {"a": 0.1}),
                            request("PATCH /mmds", {"a": None}), request("GET /mmds"), report,
                            request("GET /"), request("GET /version"))
    yield "config", steps(write_file(), report, config(OBJECTS | {
        "drives": [DRIVE, DRIVE], "network-interfaces": [INTERFACE], "mmds-config": SERVICE,
        "misspelt": 1}), report)
    least = {"boot-source": OBJECTS["boot-source"], "drives": []}
    yield "config-mistakes", steps(write_file(), config({}), config(least | {"drives": 1}),
                                   config(b"\xff\xfe{\0"))
    yield "config-names-file", steps(write_file(CPU), config(least | {"cpu-config": "file"}),
                                     config(least | {"pmem": [{}]}), config(b"\xef\xbb\xbf[]"))
