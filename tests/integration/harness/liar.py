"""Seeded garbage in the agent's protocol, and stand-ins that say it to the real hutch."""

import contextlib
import json
import os
import socket
import threading

from harness.agent import MAGIC, PAYLOAD_MAX, Frame, Tree, entry, frame, words
from harness.bare import BARE_KERNEL
from harness.monitor import DEADLINE_S, wait_until

OK = b"OK 1\n"
HELLO = frame(Frame.HELLO, MAGIC + words(2))
STARTED = HELLO + frame(Frame.STARTED, words(2))
SUCCESS = frame(Frame.EXITED, words(0))
ESCAPES = b"\x1b]0;title\x07\x1b[2J\r\n\x9b\xff"


def some_word(dice):
    return dice.choice([0, 1, 2, 9, 125, 127, 255, 256, 2**31, 2**32 - 1, dice.getrandbits(32)])


def some_bytes(dice):
    return dice.choice([b"", ESCAPES, b"%n%s", dice.randbytes(dice.choice([3, 300, 5000]))])


def command_frame(dice):
    kind = dice.choices([Frame.STDOUT, Frame.CREDIT, Frame.LIMITS, Frame.SCREEN, Frame.STARTED,
                         Frame.EXITED, Frame.KILLED, Frame.FAILED], [20, 8, 4, 1, 1, 2, 2, 3])[0]
    return frame(kind, words(some_word(dice), some_word(dice)) + some_bytes(dice))


def change_frame(dice):
    change = dice.choice([0, 1, 2, 3] * 5 + [some_word(dice)])
    return frame(Frame.CHANGE, words(change, some_word(dice)) + b"/" + some_bytes(dice))


def tree_frames(dice):
    """Its links lead to the test's own `outside`, beside the destination, and no further."""
    name = dice.choice([b"a", b"b", b"c", b"d", b"e", b"door", ESCAPES, b"x" * 255] * 4
                       + [b"", b"..", b"../outside/secret", b"door/secret"])
    link = dice.choice(["a", "../outside", "../outside/secret", "door/secret", ""])
    mode = dice.getrandbits(17) | 0o700
    contents = dice.choice([frame(Tree.DATA, some_bytes(dice)), b"",
                            frame(Tree.HOLE, words(dice.getrandbits(20), 0))])
    return dice.choices([entry(Tree.FILE, name, mode=mode) + contents + frame(Tree.END),
                         entry(Tree.DIRECTORY, name, mode=mode), frame(Tree.END),
                         entry(Tree.SYMLINK, name, link), entry(Tree.HARD_LINK, name, link),
                         entry(Tree.SPECIAL, name, mode=mode), command_frame(dice)],
                        [12, 4, 2, 4, 1, 1, 1])[0]


def spoilt(dice, data):
    """Usually as it is; else with another type, another length, or cut short."""
    length = dice.choice([PAYLOAD_MAX + 1, some_word(dice)])
    return dice.choices([data, words(some_word(dice)) + data[4:],
                         data[:4] + words(length) + data[8:],
                         data[:dice.randrange(len(data))]], [40, 1, 1, 1])[0]


def garbage(dice, opening, make_frames):
    parts = [opening, *(make_frames(dice) for _ in range(dice.randrange(24))), SUCCESS]
    return b"".join(spoilt(dice, part) for part in parts)


def say(stream, said):
    """The other end may hang up at any point."""
    with contextlib.suppress(ConnectionError):
        stream.sendall(said)
        stream.shutdown(socket.SHUT_WR)
        while stream.recv(65536):
            pass


class Server:
    """Serves one connection at a time, with serve(), at a path that may be long or taken."""

    def __init__(self, path, kind):
        self.listener = socket.socket(socket.AF_UNIX, kind)
        directory = os.open(path.parent, os.O_PATH)
        self.listener.bind(f"/proc/self/fd/{directory}/stand-in")
        os.close(directory)
        self.listener.listen()
        path.with_name("stand-in").chmod(0o666)  # hutch may be running as another user
        path.with_name("stand-in").rename(path)
        self.thread = threading.Thread(target=self.run, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def run(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as stream, contextlib.suppress(ConnectionError):
                    self.serve(stream)


class Keeper(Server):
    """In place of a keeper and its whole machine: it hands over one end of a pair of sockets."""

    def __init__(self, sandbox):
        super().__init__(sandbox / "control", socket.SOCK_SEQPACKET)

    def next_agent(self):
        """The agent's end of the connection that the next command will get."""
        self.commands_end, agents_end = socket.socketpair()
        return agents_end

    def serve(self, stream):
        while request := stream.recv(65536):
            if json.loads(request)["request"] != "dial":
                stream.send(b"{}")
                continue
            with self.commands_end as end:
                socket.send_fds(stream, [b"{}"], [end.fileno()])
            # Else a command that loses its agent would wait to be told why.
            stream.send(b'{"event": "stopping", "reason": "the agent has gone", "exit_code": 125}')


class Agent(Server):
    """In place of a real sandbox's vsock. Each connection in turn gets one of the `answers`."""

    def __init__(self, path, answers):
        super().__init__(path, socket.SOCK_STREAM)
        self.answers = iter(answers)

    def serve(self, stream):
        stream.recv(len(b"CONNECT 1024\n"), socket.MSG_WAITALL)
        say(stream, next(self.answers, b""))


def initrd_named(name):
    """An archive whose one file is empty."""
    fields = [0] * 11 + [len(name) + 1, 0]
    return (b"070701" + b"".join(b"%08x" % field for field in fields) + name).ljust(512, b"\0")


def install_guest_with_no_agent(hutch):
    hutch.install({"guest/vmlinux": BARE_KERNEL.read_bytes(),
                   "guest/initrd.img": initrd_named(b'bare="vsock-accept 1"')})


@contextlib.contextmanager
def creating_with_agent(hutch, name, answers, *options):
    """That guest turns the keeper away until the stand-in has taken the place of its socket."""
    # The audit's own connection would take one of the answers, at a moment of its choosing.
    with hutch.start("create", "--cold", "--no-process-audit", "--name", name, *options) as process:
        def find_socket():
            assert process.poll() is None, process.stderr.read()
            return list(hutch.home.glob(f"sandboxes/{name}/jail/*/*/root/vsock"))

        with Agent(*wait_until(find_socket, "the monitor's socket"), answers):
            stderr = process.communicate(timeout=DEADLINE_S)[1]
            yield process.returncode, stderr
