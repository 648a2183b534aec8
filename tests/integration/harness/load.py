"""tests/guest/load in a Linux guest, and the host's end of its echo."""

import random
import re
import socket
import struct
import threading
import time

from harness import agent
from harness.monitor import BUILD, wait_until

ECHO_PORT, REPORT_PORT = 7000, 7001
ROUND_STEPS = 8

# Asking for the counts, or a faster echo, would take the lab's one CPU from the other jobs.
PAUSE_S = 0.3

# What the load or the kernel prints when something is wrong.
COMPLAINT = re.compile(r"^.*(load: |soft lockup|rcu.*stall|BUG:|Call Trace|unstable|I/O error).*",
                       re.MULTILINE)


class Load:
    """Starts jobs such as "clock 0". They go on in the guest's clones, which its methods take."""

    def __init__(self, guest, *jobs):
        self.jobs = jobs
        guest.install(BUILD / "tests/guest/load", "/tmp/load")
        guest.check(f"/tmp/load {' '.join(jobs)} 2>/dev/console")

    def steps(self, guest):
        assert not COMPLAINT.search(guest.monitor.console)
        with agent.dial(guest.vsock_path, REPORT_PORT) as stream:
            counts = stream.recv(8 * len(self.jobs), socket.MSG_WAITALL)
        return dict(zip(self.jobs, struct.unpack(f"<{len(self.jobs)}Q", counts)))

    def wait_for_rounds(self, guest, *kinds):
        """Until each job of these kinds has done the whole of a round that began after the call."""
        def are_done():
            time.sleep(PAUSE_S)
            steps = self.steps(guest)
            return all(steps[job] >= start[job] + ROUND_STEPS + 1 for job in jobs)

        jobs = [job for job in self.jobs if job.split()[0] in kinds]
        start = self.steps(guest)
        wait_until(are_done, f"a round of each of {jobs}")


class EchoClient(threading.Thread):
    """Keeps seeded data on its way through the guest's echo, and checks all that comes back."""

    SIZE_MAX = 32 << 10

    def __init__(self, stream, seed):
        super().__init__(daemon=True)
        self.stream, self.random = stream, random.Random(seed)
        self.exchanges = 0
        self.has_wrong_data = False
        self.start()

    def run(self):
        try:
            while self._exchange(self.random.randbytes(self.random.randint(1, self.SIZE_MAX))):
                self.exchanges += 1
                time.sleep(self.random.uniform(0, PAUSE_S))
        except ConnectionError:
            pass

    def _exchange(self, data):
        self.stream.sendall(data)
        while data and (piece := self.stream.recv(len(data))):
            self.has_wrong_data |= not data.startswith(piece)
            data = data[len(piece):]
        return not data

    def wait_for_exchanges(self, count):
        wait_until(lambda: self.exchanges >= count or not self.is_alive(), "an echo")
        assert self.is_alive() and not self.has_wrong_data

    def close(self):
        with self.stream:
            if self.is_alive():
                self.stream.shutdown(socket.SHUT_RDWR)
            self.join()
        assert not self.has_wrong_data
