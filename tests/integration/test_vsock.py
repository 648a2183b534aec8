"""vsock, with Linux's driver."""

import array
import contextlib
import fcntl
import itertools
import resource
import socket
import termios

import pytest

from harness import agent, peer
from harness.linux import Guest
from harness.monitor import DEADLINE_S, wait_until
from harness.peer import DATA, DIGEST
from harness.proc import descriptor_count

pytestmark = pytest.mark.linux

CROWD = 1000
PORTS = itertools.count(5000)


@pytest.fixture(scope="module")
def guest():
    with Guest(memory_mib=256) as guest:
        peer.install(guest)
        yield guest


@pytest.fixture(params=["host_dials", "guest_dials"])
def dialler(request):
    return request.param


@pytest.fixture
def connect(guest):
    """Runs `peer ... REST` and returns its session, then the host's end of each connection."""
    def connect(rest, dialler="host_dials", count=1):
        port = next(PORTS)
        if dialler == "host_dials":
            session = stack.enter_context(peer.listen(guest, f"vsock {port} {rest}"))
            streams = (agent.dial(guest.vsock_path, port) for _ in range(count))
        else:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(f"{guest.vsock_path}_{port}")
            listener.listen()
            session = stack.enter_context(peer.dial(guest, f"vsock {port} {rest}"))
            streams = (peer.accept(listener) for _ in range(count))
        return session, *map(stack.enter_context, streams)

    with contextlib.ExitStack() as stack:
        yield connect


def unread_bytes(stream):
    count = array.array("i", [0])
    fcntl.ioctl(stream, termios.FIONREAD, count)
    return count[0]


def send_what_fits(stream, data):
    stream.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while data:
            data = data[stream.send(data):]
    stream.settimeout(DEADLINE_S)
    return data


def test_data_crosses_both_ways_at_once(connect, dialler):
    session, stream = connect("</tmp/data | md5sum", dialler)
    peer.exchange(stream, session)


def test_slow_reader_on_the_host_gets_every_byte_and_holds_up_nobody(guest, connect):
    session, stream = connect("</tmp/data")
    stream.shutdown(socket.SHUT_WR)
    wait_until(lambda: unread_bytes(stream) >= 64 << 10, "the socket to fill")
    assert guest.check("echo alive") == "alive"
    is_intact = peer.receive(stream, piece=1000) == DATA
    assert is_intact
    peer.output(session)


def test_slow_reader_in_the_guest_gets_every_byte_and_holds_up_nobody(guest, connect):
    guest.check("mkfifo /tmp/gate")
    session, stream = connect("</dev/null | (read go </tmp/gate; dd bs=1000 | md5sum)")
    rest = send_what_fits(stream, memoryview(DATA))
    assert guest.check("echo alive") == "alive"
    rest = send_what_fits(stream, rest)
    assert rest
    guest.check("echo >/tmp/gate")
    peer.send(stream, rest)
    assert peer.output(session) == DIGEST


def test_guest_answers_after_the_host_has_half_closed(connect, dialler):
    session, stream = connect("", dialler)
    peer.send(stream, b"question")
    session.wait_for(b"question")
    session.write(b"answer")
    session.close_input()
    assert peer.receive(stream) == b"answer"
    peer.output(session)


def test_host_answers_after_the_guest_has_half_closed(connect, dialler):
    session, stream = connect("", dialler)
    session.write(b"question")
    session.close_input()
    assert peer.receive(stream) == b"question"
    peer.send(stream, b"answer")
    assert peer.output(session) == "answer"


def test_host_closing_under_a_writing_guest_breaks_only_that_connection(guest, connect):
    session, stream = connect("</dev/zero")
    assert stream.recv(1) == b"\0"
    stream.close()
    assert b"Broken pipe" in session.wait().stderr
    assert guest.check("echo alive") == "alive"


def test_port_without_a_listener_is_refused_at_either_end(guest):
    assert agent.dial(guest.vsock_path, 4999) is None
    assert b"Connection reset" in guest.run("/tmp/peer dial vsock 4999").stderr


def test_a_thousand_connections_are_open_at_once(guest, connect, dialler):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    before = descriptor_count(guest.monitor.pid)
    session, *streams = connect(CROWD, dialler, count=CROWD)
    assert descriptor_count(guest.monitor.pid) > CROWD
    messages = [DATA[i * 1000:][:1000] for i in range(CROWD)]
    for stream, message in zip(streams, messages):
        peer.send(stream, message)
    assert [peer.receive(stream) for stream in streams] == messages
    peer.output(session)
    session.close()
    wait_until(lambda: descriptor_count(guest.monitor.pid) <= before,
               "the monitor to close its sockets")


def test_connections_carry_on_across_pause_and_resume(guest, connect):
    session, stream = connect("</tmp/data | md5sum")
    rest, received = memoryview(DATA), b""
    for _ in range(5):
        received += stream.recv(1 << 16)
        guest.monitor.patch("/vm", {"state": "Paused"})
        rest = send_what_fits(stream, rest)
        guest.monitor.patch("/vm", {"state": "Resumed"})
    peer.send(stream, rest)
    is_intact = received + peer.receive(stream) == DATA
    assert is_intact
    assert peer.output(session) == DIGEST
