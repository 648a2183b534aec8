"""guest/protocol.h and base/formats/tree.h have the frames."""

from fuzz.seeds import pack, steps

MAGIC = 0x68637468
DIRECTORY, FILE, SYMLINK, HARD_LINK, SPECIAL, DATA, HOLE, END = range(40, 48)
HELLO, STARTED, CREDIT, STDOUT, STDERR, SCREEN, LIMITS = range(128, 135)
TRACE_COUNT, TRACE_FORK, TRACE_TEXT, TRACE_EXEC, CHANGE = range(144, 149)
EXITED, KILLED, FAILED = range(160, 163)
ORIGINAL = 1 << 16


def frame(kind, *words, data=b""):
    return pack(f"B{len(words)}I", kind, *words) + data


def relay():
    def send(*arguments, **keywords):
        return b"\0" + frame(*arguments, **keywords)

    def wait(ms=0):
        return pack("BH", 1, ms)

    def streams(error, room=9):
        return pack("BBB", 3, error, room)

    user, with_input, terminal = b"\1", b"\2", b"\6"
    terminate, notify, resize = (pack("BB", 2, signal) for signal in range(3))
    begin = steps(send(HELLO, MAGIC, 2), send(STARTED, 7))
    old = steps(send(HELLO, MAGIC, 1), send(STARTED, 7))
    yield "exits", steps(with_input, begin, send(CREDIT, 2000), send(STDOUT, data=b"out"),
                         streams(0, 2), send(STDERR, data=b"slowly"), streams(0, 0), wait(),
                         send(LIMITS, 3), send(EXITED, 7))
    for error in range(1, 5):
        yield f"error-{error}", steps(terminal, begin, resize, streams(error), send(SCREEN, 1),
                                      wait(), streams(error), send(STDOUT, 1), wait(),
                                      streams(error), send(CREDIT, 9), send(KILLED, 9, 1))
    yield "fails", steps(user, send(HELLO, MAGIC, 2), send(FAILED, 127, data=b"no \x1b[1mfile"))
    yield "too-old", steps(user, old)
    yield "late", steps(b"", wait(2000), wait())
    yield "timed-out", steps(b"", old, wait(11000), wait(), wait(3000), wait())
    yield "interrupted", steps(b"", begin, notify, terminate, wait(), wait(2000), wait(), wait())
    yield "too-long", steps(b"", send(0, HELLO, 1 << 30))


def copy():
    def entry(kind, name=b"", mode=0o4755):
        return frame(kind, mode, 1000, 0, 5, data=name)

    def session(*frames, source=0, target=0, direction=0):
        return steps(pack("BBB", direction, source, target), frame(HELLO, MAGIC, 2),
                     frame(STARTED, 1), *frames, frame(EXITED, 0))

    contents = steps(frame(DATA, data=b"data"), frame(HOLE, 9000, 0), frame(END))
    tree = [entry(DIRECTORY), entry(DIRECTORY, b"folder"), entry(FILE, b"a", ORIGINAL), contents,
            frame(END), entry(HARD_LINK, b"b\0folder/a"), entry(SYMLINK, b"c\0../outside"),
            entry(SPECIAL, b"d"), entry(FILE, b"shared"), contents, frame(END)]
    for target in range(7):
        yield f"tree-{target}", session(*tree, target=target)
        yield f"file-{target}", session(entry(FILE), contents, source=1, target=target)
    for name, attempt in {
        "through-link": entry(DIRECTORY, b"link"), "upwards": entry(DIRECTORY, b".."),
        "old-file": entry(HARD_LINK, b"x\0link/file"), "over-folder": entry(FILE, b"folder"),
        "fails": frame(FAILED, 125, data=b"\x1b[2J"),
    }.items():
        yield name, session(entry(DIRECTORY), attempt, entry(FILE, b"file"), contents)
    yield "inwards", session(direction=255)


def keeper():
    def answer(kind, payload):
        return b"OK 1\n" + pack("4I", HELLO, 8, MAGIC, 2) + pack("II", kind, len(payload)) + payload

    yield "done", steps(b"", answer(EXITED, bytes(4)), answer(EXITED, bytes(4)))
    yield "fails", steps(answer(FAILED, pack("I", 125) + b"\x1b[2J"), answer(STDOUT, b""))
    yield "too-long", steps(b"OK 1\n" + pack("II", HELLO, 1 << 30), b"x" * 40)
    yield "cut-off", answer(FAILED, bytes(9))[:-1]


def audit():
    odd = '"\\\n\x1b\x7f\u202e\uef80\U0001f600'.encode() + b"\xff\xed\xa0\x80"
    record = b'\0{"version":1,"time":"T","source":"host","event":"output",'
    yield "reports", steps(frame(HELLO), frame(STARTED, 0), frame(TRACE_FORK, 2, 1, data=odd),
                           frame(TRACE_TEXT, data=b"/bin/sh\0/\0sh\0\0"),
                           frame(TRACE_TEXT, data=odd), frame(TRACE_EXEC, 2, 1, 0),
                           frame(TRACE_EXEC), frame(TRACE_COUNT, 9, 1), frame(STDOUT))
    yield "torn", steps(record, frame(TRACE_FORK, 2, 1), record)
    yield "output", record + rb'"text":"a\r\nb\u001b","list":[{"a":true},1.5],"none":null}' + b"\n"
    yield "later", b'\0{"version":2}\n'


def trace():
    def send(*arguments, **keywords):
        return b"\0" + frame(*arguments, **keywords)

    def restart(conditions):
        return pack("BB", 5, conditions)

    echo_tag, hang_up, dial, settle = b"\1", b"\2", b"\3\xff", b"\4"
    untraced, unreachable, paused, ending = 1, 2, 4, 8
    answer = send(0, data=b"\n")
    begin = steps(dial, send(0, data=b"OK 1"), answer, send(HELLO), send(STARTED, 0), echo_tag)
    yield "reports", steps(b"", begin, send(TRACE_FORK, 2, 1), settle, echo_tag, restart(ending),
                           begin, restart(paused), echo_tag, begin, settle)
    yield "short-run", steps(b"", settle, answer, send(STARTED, 0), echo_tag, hang_up)
    yield "slow", steps(pack("B", ending), dial, settle, dial, hang_up)
    yield "refused", steps(b"", dial, answer, send(FAILED, 125, data=b"\x1b[2J"))
    yield "garbled", steps(b"", begin, send(STDOUT), restart(0), begin, send(0, HELLO, 1 << 30))
    yield "off", steps(pack("B", untraced), restart(unreachable), dial)


def diff():
    changes = [frame(CHANGE, change, mode, data=b"/a\n\x1b\xff\0")
               for change, mode in enumerate([0o100644, 0o40755, 0o120777, 0o10600])]
    for as_json, error in (0, 0), (1, 0), (0, 2), (1, 3):
        yield f"changes-{as_json}-{error}", steps(pack("BB", as_json, error), frame(HELLO),
                                                  frame(STARTED), *changes, frame(EXITED, 0))
    yield "none", steps(b"\1", frame(EXITED, 0))
    yield "fails", steps(b"", frame(FAILED, 125, data=b"\x1b[2J"))
    yield "senseless", steps(b"", frame(CHANGE, 4, 0, data=b"/"))
    yield "cut-off", steps(b"", frame(HELLO))


def console():
    yield "panic", steps(b"hutch-init: no \x1b[2J\r\nOut of me", b"mory\n" + b"x" * 500,
                         b"\nKernel panic - not syncing: \xff\n")
    yield "disk", b"2000-01-01 [vm:disk] cannot write: No space left on device\n[vm:\n"
