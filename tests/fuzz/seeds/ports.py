from fuzz.seeds import damage, pack, steps

SERIAL, KEYBOARD, CLOCK, SLEEP, BOOT_TIMER = range(5)
CTRL_ALT_DEL = b"\2"


def access(device, offset, value=b"", times=1, log_size=0):
    """With no value, a read."""
    return pack("BBBBH", 0, device, times, log_size, offset) + value


def restore(device, *changes):
    return pack("BB", 3, device) + damage(*changes)


def seeds():
    read_all = steps(*(access(SERIAL, offset) for offset in range(8)))
    yield "serial", steps(b"\4", b"\1" + b"typed" * 60, access(SERIAL, 1, b"\3"), read_all,
                          access(SERIAL, 0, times=255), access(SERIAL, 0, b"x", times=9), b"\1",
                          access(SERIAL, 0, times=255), restore(SERIAL), restore(SERIAL, (6, 255)))
    yield "loopback", steps(b"\0\1", access(SERIAL, 0, b"x"), access(SERIAL, 4, b"\x1f"),
                            access(SERIAL, 0, b"x", times=20), read_all, access(SERIAL, 2, b"\3"),
                            access(SERIAL, 3, b"\x80"), access(SERIAL, 1, b"\1"), read_all)
    for offset in (0, 4):
        commands = (steps(access(KEYBOARD, offset, bytes([byte])), access(KEYBOARD, 0, b"\1"),
                          access(KEYBOARD, 4), access(KEYBOARD, 0, times=3))
                    for byte in b"\x20\x60\xaa\xad\xae\xd1\xd3\xd4\xed\xf2\xfe\xff")
        yield f"keyboard-{offset}", steps(b"", *[CTRL_ALT_DEL] * 5, restore(KEYBOARD), *commands)
    yield "clock", steps(b"", *(access(CLOCK, offset, value, log_size=2)
                                for offset in (0, 4, 8, 12, 16, 0xfe0) for value in (b"", b"\1")),
                         restore(CLOCK))
    yield "power", steps(b"", access(SLEEP, 0, b"\x34"), access(BOOT_TIMER, 0, bytes([123])))
