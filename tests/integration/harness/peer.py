"""Streams between a test and tests/guest/peer in a Linux guest, with known data at both ends."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from socket import SHUT_WR

from harness.monitor import BUILD, DEADLINE_S

# Far more than all the buffers on the way can hold. The guest has it as /tmp/data.
DATA = random.Random(1).randbytes(4 << 20)
DIGEST = hashlib.md5(DATA).hexdigest() + "  -"


def install(guest):
    guest.install(BUILD / "tests/guest/peer", "/tmp/peer")
    guest.check("cat >/tmp/data", DATA)


def listen(guest, arguments):
    """Starts `peer listen ARGUMENTS` in a shell, and returns its session once it listens."""
    session = guest.spawn(f"set -o pipefail; /tmp/peer listen {arguments}")
    session.wait_for(b"listening")
    return session


def dial(guest, arguments):
    return guest.spawn(f"set -o pipefail; /tmp/peer dial {arguments}")


def accept(listener):
    listener.settimeout(DEADLINE_S)
    stream = listener.accept()[0]
    stream.settimeout(DEADLINE_S)
    return stream


def send(stream, data):
    """Sends the data and then the end of the stream."""
    stream.sendall(data)
    stream.shutdown(SHUT_WR)


def receive(stream, piece=1 << 20):
    """Reads to the end of the stream."""
    return b"".join(iter(lambda: stream.recv(piece), b""))


def output(session):
    """What a command that must succeed has printed."""
    result = session.wait()
    assert result.status == 0, result
    return result.text


def exchange(stream, session):
    """Moves DATA both ways at once, with a peer that runs as `peer ... </tmp/data | md5sum`."""
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, stream, DATA)
        is_intact = receive(stream) == DATA
        sending.result()
    assert is_intact
    assert output(session) == DIGEST
