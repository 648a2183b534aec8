"""Scripts for the driver in guest.c."""

from base64 import b64decode

from fuzz.seeds import damage, metadata, pack, steps

RUN_ONCE, SAVE = b"\4", b"\6"
RX, TX = 0, 1


def start(declined=0):
    return pack("BI", 0, declined)


def submit(queue, data=b"", room=0, zeroes=0, copies=1, piece=0, indirect=False):
    return pack("BBBBBII", 1, queue, copies, indirect, piece, zeroes, room) + data


def scribble(queue, *changes):
    return pack("BBB", 2, queue, 0) + damage(*changes)


def register(offset, *value):
    """With no value, a read."""
    return pack("BBH" + "I" * len(value), 3, 2, offset, *value)


def wait(ms=0):
    return pack("BH", 5, ms)


def restore(*changes):
    return pack("BH", 7, 0) + damage(*changes)


def host(*codes, data=b""):
    return bytes([8, *codes]) + data


def limits(size=0, count=0):
    return pack("HBBHBB", size, 100, 1, count, 100, 0)


def interrupted(name, settings, *script):
    """The script as it is, and with each kind of interruption after its every step."""
    yield name, steps(settings, start(), *(steps(step, wait()) for step in script), wait(1000))
    for kind, interruption in ("saved", SAVE), ("restored", restore()), ("reset", start()):
        broken_up = (steps(step, RUN_ONCE, interruption) for step in script)
        yield f"{name}-{kind}", steps(settings, start(), *broken_up, wait(1000))


def transport():
    status, select, ready = 0x70, 0x30, 0x44
    yield from interrupted("requests", b"\1", submit(0, b"x", room=1), submit(1, room=9, piece=2))
    yield "reads", steps(b"", start(), *(register(offset) for offset in range(0, 0x110, 4)))
    yield "writes", steps(b"", start(), *(register(offset, 1) for offset in range(0, 0x110, 4)))
    yield "by-hand", steps(
        b"", register(status, 3), register(0x24, 1), register(0x20, 1), register(status, 11),
        register(select, 0), register(0x38, 8), register(0x90, 128), register(0xa0, 256),
        register(0x84, 1), register(ready, 1), register(0x84, 0), register(ready, 1),
        register(ready, 0), restore(), register(status, 128), restore())
    yield "bad-features", steps(b"", register(status, 3), register(status, 11))
    yield "activation-fails", steps(b"\0\1", start(), restore())
    yield "damaged", steps(b"", *(steps(start(), restore((offset, 0x55)))
                                  for offset in (0, 12, 58, 72, 95)))


def block():
    def request(kind, sector=0, data=b"", room=0, **options):
        return submit(0, pack("IIQ", kind, 0, sector) + data, room=room + 1, **options)

    def erase(kind, flags=0):
        return request(kind, data=pack("QII", 7, 300, flags))

    script = [request(1, 3, zeroes=9216, piece=7), request(0, room=8192, copies=40, indirect=True),
              request(4), request(8, room=20), erase(11), erase(13), erase(13, 1), request(99)]
    for name, flags in ("sync", 2), ("async", 6), ("layer", 10), ("read-only", 1):
        yield from interrupted(name, bytes([flags]), *script)
    yield from interrupted("limited", b"\0" + limits(4096, 2), *script[:3], host(0, data=limits(9)))
    for flags in (4, 10):
        yield f"host-{flags}", steps(bytes([flags]), start(1 << 9), script[0], wait(), host(3),
                                     host(4), host(1, 0), host(1, 1), host(2), script[1], wait(),
                                     submit(0, b"no status"))


def net():
    def frame(payload=metadata.ethernet(0x86dd, b"payload"), flags=0, segmentation=0):
        return pack("BB5H", flags, segmentation, 0, 0, 34, 16, 0) + payload

    def arrive(data=frame(), copies=1, zeroes=0):
        return host(0, copies, data=pack("I", zeroes) + data)

    script = [arrive(copies=3), submit(RX, room=1600, copies=100), arrive(zeroes=60000),
              submit(TX, frame(), copies=70), host(1), submit(TX, frame(flags=1, segmentation=1)),
              submit(TX, b"short"), arrive(frame(segmentation=9))]
    yield from interrupted("plain", pack("BH", 1, 1400), *script)
    yield from interrupted("limited", pack("BH", 0, 0) + limits(100, 2) * 2, *script[:4],
                           host(2, data=limits(9)))
    yield from interrupted("metadata", b"\2", submit(TX, frame(metadata.ARP)), script[1], script[3],
                           submit(TX, frame(metadata.tcp_frame(metadata.SYN), flags=1)), wait(300))
    yield "no-features", steps(b"\2", start(0xffffffff), submit(RX, room=20, copies=9), script[2],
                               script[5], submit(TX, frame(metadata.ARP)))
    yield "activation-fails", steps(b"\xff", start())
    yield "saved-position-in-a-queue-that-is-not-ready", b64decode(
        "Agp+fgoAAAAAfn4KAAAAAAAKfn4KAQERABAAAAAAAAAAAAAAAAAAACIAEAAAAAAAAAIA/wIC/wICAggGAAEI"
        "AAYEAAEAAAYAAAp+fgoECn5+CgcAAGxkCn5+CgQKfn4KBn4KfgoIAgkAZAcAAJwACn5+BAoKfn4KAAAAAAEG"
        "AACp/n4KBegD")


def vsock():
    request, response, reset, shutdown, data, credit, ask = range(1, 8)
    dial, accept, send, receive, shut, close = range(6)
    first_host_port = 1 << 30

    def packet(op, port=1, guest_port=5, flags=0, length=0, window=4096, missing=0, **options):
        header = pack("QQIIIHHIII", 3, 2, guest_port, port, length, 1, op, flags, window, 0)
        return submit(TX, header, zeroes=length - missing, **options)

    buffers = steps(submit(RX, room=300, copies=60, piece=100), submit(2, room=4, copies=2))
    outward = [buffers, packet(request), host(0, accept)]
    inward = [buffers, host(0, dial), host(0, send, data=b"CONNECT 5\nhello")]
    flood = packet(data, length=32768, copies=8)
    yield from interrupted("outward", b"", *outward, packet(data, length=9), packet(ask),
                           host(0, send, data=b"x" * 300), packet(shutdown, flags=3))
    yield from interrupted("inward", b"", *inward, packet(response, first_host_port, window=2),
                           packet(credit, first_host_port), host(0, shut, 1), host(0, close))
    for name, script in {
        "backlog": [*outward, flood, packet(shutdown, flags=2), *[host(0, receive, 255)] * 2],
        "overrun": [*outward, flood, flood, host(0, close)],
        "short-payload": [*outward, packet(data, length=60000, missing=59000)],
        "lost-data": [*outward, host(0, shut, 0), packet(data, length=9), host(0, close)],
        "unanswered": [*inward, *[wait(11)] * 20, packet(reset, first_host_port)],
        "bad-greeting": [host(0, dial), host(0, send, data=b"HELLO\n"), host(1, dial),
                         host(1, close)],
        "busy-listener": [buffers, *(packet(request, guest_port=port) for port in range(4)),
                          packet(request, port=2), host(0, accept), wait(20)],
        "event": [*outward, restore(), submit(2, room=4)],
        "small-event": [submit(2, room=1), restore(), submit(TX, b"short")],
    }.items():
        yield name, steps(b"", start(), *(steps(step, wait()) for step in script))


def balloon():
    stats, hints, reports = 2, 3, 4
    yield from interrupted(
        "everything", b"\7\1", host(0, 8), submit(0, pack("5I", 900, 901, 899, 5000, 1 << 30)),
        submit(1, pack("I", 900)), register(0x104, 3), submit(stats, pack("HQHQ", 1, 7, 99, 7)),
        host(3, 2), host(1, 1), submit(hints, pack("I", 2), room=8192), submit(hints, pack("I", 0)),
        host(2), submit(reports, room=65536), submit(0, zeroes=8192))
    yield "no-driver", steps(b"", host(0, 1))


def rng():
    yield from interrupted("plain", b"", submit(0, room=70000), submit(0, b"x", room=9, piece=2))
    yield from interrupted("limited", limits(64, 2), submit(0, room=60, copies=4),
                           scribble(0, (12, 7)))
