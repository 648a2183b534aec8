"""A machine with every device, whose guest runs the hostile driver of tests/bare/hostile.c."""

import collections
import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

from harness.arch import MIB
from harness.bare import BareGuest
from harness.memory import BALLOON, ram_mapping
from harness.metrics import Metrics
from harness.monitor import BUILD, CHECKOUT, wait_until
from harness.proc import descriptor_count
from harness.snapshot import read_range

# In the order of their windows. Only an honest driver ever speaks to the witness.
DEVICES = ["balloon", "witness", "sync", "async", "net", "vsock", "entropy"]
DISK_SIZE = 64 << 10
RAM_MIB, ARENA_MIB = 22, 4
LIMITS = {"ops": {"size": 8, "refill_time": 2}}

# As in tests/bare/garbage_requests.c. The network namespace holds nothing but the TAP.
TAP_ADDRESS, SERVICE_ADDRESS, VSOCK_PORT = "10.0.0.1", "169.254.7.7", 1

# As in base/log.h.
LOG_BURST, LOG_WINDOW_S = 10, 5

# What unset memory holds: on the stack in one sanitizer's build, and on the heap in the other's.
UNSET = 0xfe
SANITIZER_OPTIONS = {"ASAN_OPTIONS": f"malloc_fill_byte={UNSET}:max_malloc_fill_size={64 * MIB}",
                     "TSAN_OPTIONS": "log_path=races"}


def monitor_command(build):
    """A sanitizer makes system calls of its own, so only the release build keeps its filters."""
    if build == "release":
        return [BUILD / "hutch-vmm"]
    subprocess.run([CHECKOUT / "tools/build", f"build-{build}", "hutch-vmm"], check=True)
    # The sanitizers' fixed address ranges clash with the widest randomisation.
    return ["setarch", "-R", CHECKOUT / f"build-{build}/hutch-vmm", "--no-seccomp"]


class StormyGuest(BareGuest):
    """`home` has the drives and sockets, and outlives the monitor, so that another can go on."""

    def __init__(self, command, home):
        self.home, self.born = home, time.monotonic()
        for stale in ("api", "vsock"):
            (home / stale).unlink(missing_ok=True)
        super().__init__("--api-sock", home / "api", "--level", "Debug", "--show-log-origin",
                         "--boot-timer", command=["unshare", "-rn", *command],
                         socket_path=home / "api", env=os.environ | SANITIZER_OPTIONS)
        self.metrics = Metrics(self)

    def build_machine(self):
        self.put("/machine-config", dict(vcpu_count=2, mem_size_mib=RAM_MIB,
                                         track_dirty_pages=True))
        for name, settings in [("witness", {}), ("sync", dict(rate_limiter=LIMITS)),
                               ("async", dict(io_engine="Async", cache_type="Writeback"))]:
            (self.home / name).write_bytes(bytes(DISK_SIZE))
            self.put(f"/drives/{name}", dict(drive_id=name, path_on_host=self.home / name,
                                             is_root_device=False, **settings))
        self.put("/network-interfaces/n", dict(iface_id="n", host_dev_name="tap0",
                                               rx_rate_limiter=LIMITS, tx_rate_limiter=LIMITS))
        self.put("/mmds/config", dict(network_interfaces=["n"], ipv4_address=SERVICE_ADDRESS))
        self.put("/vsock", dict(guest_cid=3, uds_path=self.home / "vsock"))
        self.put("/entropy", dict(rate_limiter=LIMITS))
        self.put("/balloon", BALLOON)
        self.raise_tap()
        return self.boot()

    def raise_tap(self):
        subprocess.run(["nsenter", "-t", str(self.pid), "-U", "-n", "--preserve-credentials",
                        "ip", "-batch", "-"], check=True, text=True,
                       input=f"address add {TAP_ADDRESS}/24 dev tap0\nlink set tap0 up\n")

    def storm(self, seed, spells, victims):
        """Returns a function that waits for the end, and gives the second vCPU's rewrites."""
        return self.send("storm", seed, spells, sum(1 << DEVICES.index(v) for v in victims))

    def has_answered(self):
        return self.console_bytes.endswith(b"\n") or self.process.poll() is not None

    def totals(self):
        """Every counter since the start, by (group, key)."""
        self.metrics.flush()
        totals = collections.Counter()
        for line in self.metrics.lines:
            totals.update({(group, key): count for group, counts in line.items()
                           if isinstance(counts, dict)
                           for key, count in counts.items() if isinstance(count, int)})
        return totals

    def own_memory_mib(self):
        """What the monitor has touched, besides its guest's RAM."""
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        total = int(re.search(r"^Anonymous: *(\d+)", rollup, re.M)[1])
        return (total - int(ram_mapping(self)["Anonymous"].split()[0])) * 1024 / MIB

    def holdings(self):
        """Its descriptors, leaving out sockets, which come and go with their peers."""
        links = []
        for fd in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(fd))
        return sorted(link for link in links if not link.startswith("socket:"))

    def socket_count(self):
        return descriptor_count(self.pid) - len(self.holdings())

    def thread_states(self, prefix):
        """By id, of the threads whose names start so."""
        stats = []
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            # The kernel's workers for io_uring come and go.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                stats.append((task / "stat").read_text())
        return {int(stat.split()[0]): stat.rpartition(") ")[2][0]
                for stat in stats if f" ({prefix}" in stat}

    def wait_for_idle_devices(self):
        wait_until(lambda: set(self.thread_states("hutch_").values()) == {"S"},
                   "the devices' threads to sleep")

    def assert_nothing_unset_has_reached_the_guest(self):
        ram, = self.get("/memory/mappings")["mappings"]
        end = ram["base_host_virt_addr"] + ram["size"]
        arena = read_range(f"/proc/{self.pid}/mem", end - ARENA_MIB * MIB, ARENA_MIB * MIB)
        # A shorter run could come from the entropy device.
        assert arena.find(bytes([UNSET] * 6)) == -1 and len(arena) == ARENA_MIB * MIB

    def assert_no_race(self):
        """Two devices may be told to use the same guest RAM at once. That harms only the guest."""
        ram, = self.get("/memory/mappings")["mappings"]
        start = ram["base_host_virt_addr"]

        def is_in_ram(report):
            race = re.match(r"data race .*\n.* at (0x\w+) by", report)
            return race and start <= int(race[1], 16) < start + ram["size"]

        text = "".join(path.read_text() for path in self.directory.glob("races.*"))
        others = [report for report in text.split("WARNING: ThreadSanitizer: ")[1:]
                  if "SUMMARY" in report and not is_in_ram(report)]
        assert not others, "".join(others)

    def assert_log_is_within_its_limit(self):
        windows = (time.monotonic() - self.born) // LOG_WINDOW_S + 2
        places = collections.Counter(re.findall(r":((?:devices|vmm|base)/\S+:\d+)\] ", self.log))
        assert places and max(places.values()) <= LOG_BURST * windows, places


class Neighbours:
    """The host's side of vsock: takes the guest's connections, makes its own, and talks."""

    def __init__(self, home):
        self.home, self.streams = home, collections.deque()
        self.listener = socket.create_server(str(home / f"vsock_{VSOCK_PORT}"),
                                             family=socket.AF_UNIX, backlog=4)
        self.listener.setblocking(False)
        self.ended = threading.Event()
        self.thread = threading.Thread(target=self.serve)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *exception):
        self.ended.set()
        self.thread.join()
        for stream in (self.listener, *self.streams):
            stream.close()

    def dial(self):
        self.streams.append(stream := socket.socket(socket.AF_UNIX))
        stream.setblocking(False)
        stream.connect(str(self.home / "vsock"))
        stream.send(f"CONNECT {VSOCK_PORT}\n".encode())

    def serve(self):
        while not self.ended.wait(0.004):
            with contextlib.suppress(OSError):
                self.dial()
            with contextlib.suppress(OSError):
                while True:
                    self.streams.append(self.listener.accept()[0])
                    self.streams[-1].send(bytes(3000), socket.MSG_DONTWAIT)
            while len(self.streams) > 8:
                self.streams.popleft().close()
