from ipaddress import IPv6Address

from fuzz.seeds import pack, steps


def vector(size, data):
    return len(data).to_bytes(size, "big") + data


def client_hello(name=b"a.example", first_record=999):
    extensions = b"\0\x0a" + vector(2, b"xy")
    if name:
        extensions += b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name)))
    hello = b"\1" + vector(3, b"\3\3" + bytes(32) + vector(1, b"") + vector(2, b"\x13\1")
                           + vector(1, b"\0") + vector(2, extensions))
    parts = filter(None, (hello[:first_record], hello[first_record:]))
    return b"".join(b"\x16\3\1" + vector(2, part) for part in parts)


OPENINGS = {
    "tls": client_hello(),
    "tls-in-two": client_hello(b"other.test", first_record=9),
    "tls-nameless": client_hello(b""),
    "tls-odd-version": b"\x16\0\0" + client_hello()[3:],
    "http": b"GET / HTTP/1.1\r\nAccept: */*\r\nHost: A.example.:80 \r\n\r\n",
    "http-absolute": b"GET http://[2001:db8::1]:80/a HTTP/1.0\nHost: [2001:db8::1]\n\n",
    "http-connect": b"CONNECT a.example:443 HTTP/1.1\r\n\r\n",
    "http-0.9": b"GET /\r\n",
    "http-2": b"PRI * HTTP/2.0\r\n\r\n",
    "ssh": b"SSH-2.0-client x\r\n",
}


def openings():
    for name, data in OPENINGS.items():
        yield name, pack("H", len(data) // 2) + data


def connections():
    guest, server = 0, 2
    send, flood, receive, shut, close = range(5)

    def allow(*rules):
        return steps(*(b"\0" + rule.encode() for rule in (*rules, "")))

    def resolve(*addresses, error=0):
        return pack("BB", 1, error) + b"".join(IPv6Address(text).packed for text in addresses)

    def dial(host, port=80):
        return pack("BBHH", 2, guest, 1, port) + host.encode()

    def peer(who, action, data=b""):
        return pack("BBB", 3, who, action) + data

    rules = allow("*.example", "b.test:22", "192.0.2.0/24", "[2001:db8::1]:80", "10.0.0.1")
    public = resolve("::ffff:10.0.0.2", "64:ff9b::a00:2", "2001:db8::2")
    for name, data in OPENINGS.items():
        yield name, steps(rules, public, dial("a.example"), peer(guest, send, data[:4]),
                          peer(guest, send, data[4:]), peer(server, send, b"reply"), allow())
    yield "bulk", steps(rules, dial("192.0.2.1", 9), *[peer(guest, flood, b"\xff")] * 2,
                        peer(server, receive, b"\xff"), peer(guest, shut, b"\1"),
                        peer(server, close))
    yield "denied", steps(rules, dial("c.test"), dial("2001:db8::5", 1), dial("a.example"),
                          resolve("::1"), dial("b.test", 22), dial("bad name"),
                          resolve("2001:db8::2", "2001:db8::3", error=111), dial("a.example"))
    yield "silent", steps(b"\2\0", pack("BH", 4, 11000))
    yield "typed-rules", allow("bücher.例え.example", "https://a.example/b", "*", "a.*.example",
                               "192.0.2.1/24", "2001:db8::/32", "[2001:db8::/32]:1", "a.example:0",
                               "::1", "*.192.0.2.1", "0x7f.1", "a,b", "Ü.example")
    yield "report", b"\5" + pack("IIIQQ", 10, 80, 0, 1, 2) + b"a.example\x00192.0.2.1\0\0"
