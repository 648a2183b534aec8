import json
import struct

from fuzz.seeds import pack, steps

SERVICE, GUEST = bytes([169, 254, 7, 7]), bytes([169, 254, 0, 1])
FIN, SYN, RST, ACK = 1, 2, 4, 16
DOCUMENT = {"a": {"text": "x" * 100, "list": [1, 0.1, None], "~/": {}}, "b": True}


def ethernet(kind, payload):
    return b"\xff" * 6 + b"\2" * 6 + struct.pack(">H", kind) + payload


ARP = ethernet(0x806, struct.pack(">HHBBH6s4s6s4s", 1, 0x800, 6, 4, 1, b"", GUEST, b"", SERVICE))


def tcp_frame(flags, options=b""):
    tcp = struct.pack(">HHIIBBHI", 7, 80, 0, 0, 20 + len(options) << 2, flags, 999, 0) + options
    ip = struct.pack(">BBHIBBH4s4s", 0x45, 0, 20 + len(tcp), 0, 1, 6, 0, GUEST, SERVICE)
    return ethernet(0x800, ip + tcp)


def frame(data):
    return b"\0\0" + data


def segment(flags, data=b"", port=1, count=1, window=65535, mss=0):
    return pack("BBBIIBHH", 1, port, count, 0, 0, flags, window, mss) + data


def receive(after_ms=0):
    return pack("BH", 2, after_ms)


def document(value, patch=False):
    return pack("BB", 3, patch) + json.dumps(value).encode()


def session(*requests, settings=b"\0", window=65535):
    talk = [steps(segment(ACK, request.encode(), window=window), receive(), segment(ACK), receive())
            for request in requests]
    return steps(settings, document(DOCUMENT), segment(SYN, mss=64), receive(), *talk,
                 segment(ACK | FIN), receive(), segment(ACK), receive())


def request(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", *headers, "", ""])


def seeds():
    as_json = "Accept: application/json"
    yield "frames", steps(b"", frame(ARP), frame(ethernet(0x8100, b"\0\0" + ARP[12:])),
                          frame(tcp_frame(SYN, b"\1\3\3\7\2\4\5\0")), frame(tcp_frame(RST)),
                          frame(tcp_frame(ACK)), receive())
    yield "reads", session(*(request(f"GET {path}") for path in ("/", "/a/text", "/b", "/c", "x")))
    yield "json", session(request("GET /a/list/1", as_json), request("GET /a/~0~1", as_json))
    yield "tokens", session(
        *(request("PUT /latest//api/token", f"X-metadata-token-ttl-seconds: {ttl}")
          for ttl in (60, 0)),
        request("PUT /latest/api/token"), request("PUT /"), request("PUT /", "X-Forwarded-For: a"),
        request("GET /a"), request("GET /a", "X-aws-ec2-metadata-token: " + "0" * 48),
        settings=b"\1")
    yield "refusals", session(request("PATCH /"), request("HEAD /"))
    yield "not-http", session("\0\r\n\r\n")
    yield "too-long", session("GET / HTTP/1.1\r\n", *[f"A: {'a' * 900}\r\n"] * 3)
    yield "shut-window", steps(b"", segment(SYN), receive(),
                               segment(ACK, request("GET /").encode(), window=0),
                               *[receive(5000)] * 18)
    yield "crowd", steps(b"", segment(SYN, count=40), receive(6000), segment(SYN, port=50),
                         segment(ACK, port=100, count=100), receive())
    yield "patches", steps(b"", document({}, patch=True), document(DOCUMENT),
                           document({"a": {"text": None, "new": {"k": 1e300}}}, patch=True),
                           document(["x" * 2100]))
