"""What a test's programs hold of the host, counted before and after so that a leak shows."""

import contextlib
import ctypes
import os
import re
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

from harness.monitor import DEADLINE_S, IN_LAB

PR_SET_CHILD_SUBREAPER = 36

# What the kernel cannot give back under pressure. It is the whole host's, so outside the lab other
# work moves it.
KERNEL_MEMORY = ["SUnreclaim", "VmallocUsed", "Percpu", "SecPageTables"]
KERNEL_SLACK_KIB = (16 if IN_LAB else 64) << 10
# Of the heap and stacks of each process that outlives the work.
PROCESS_SLACK_KIB = 512


def kib_fields(path):
    return {name: int(kib) for name, kib in re.findall(r"(\w+): +(\d+) kB",
                                                       path.read_text().replace("\t", " "))}


def families():
    """The ids of each process's children."""
    children = defaultdict(set)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].add(int(process.name))
    return children


def lineage(pid, children):
    return [pid, *(it for child in children[pid] for it in lineage(child, children))]


def own_kib(process):
    """Anonymous memory, but for guest RAM, which is what a monitor keeps out of its core dumps."""
    mappings = re.findall(r"^Anonymous: +(\d+) kB.*?^VmFlags:(.*?)$",
                          (process / "smaps").read_text(), re.M | re.S)
    return sum(int(kib) for kib, flags in mappings if "dd" not in flags.split())


def vm_makers():
    """KVM lists every VM in debugfs, by the thread that made it. Only root can look."""
    if not os.path.exists("/dev/kvm"):
        return []
    script = "mount -t debugfs -o ro none /sys/kernel/debug; ls /sys/kernel/debug/kvm"
    names = subprocess.check_output(["unshare", "--mount", "sh", "-ec", script], text=True)
    return [int(maker) for maker in re.findall(r"^(\d+)-\d+$", names, re.M)]


class Census(contextlib.ExitStack):
    """
    Covers this process, all that descends from it, and the files and mounts under `directory`.
    While it is open, orphans come to this process, so that no daemon escapes the count. Files and
    descriptors whose paths match `expected` are meant to pile up.
    """

    def __init__(self, directory, expected="$^"):
        super().__init__()
        self.directory, self.expected = directory, re.compile(expected)
        self.own_children = families()[os.getpid()]
        self._adopt_orphans(True)
        self.callback(self._adopt_orphans, False)

    @staticmethod
    def _adopt_orphans(on):
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, on, 0, 0, 0) == 0

    def _reap(self):
        """Does init's job for the orphans."""
        for pid in families()[os.getpid()] - self.own_children:
            os.waitpid(pid, os.WNOHANG)

    def _take(self):
        """How many there are of each (kind, name), and how many KiB each user of memory has."""
        self._reap()
        things = Counter()
        kernel = kib_fields(Path("/proc/meminfo"))
        memory = {"the kernel": sum(kernel.get(name, 0) for name in KERNEL_MEMORY)}
        threads = set()
        for pid in lineage(os.getpid(), families()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                process = Path(f"/proc/{pid}")
                name = (process / "comm").read_text().strip()
                things["process", name] += 1
                threads.update(map(int, os.listdir(process / "task")))
                for link in (process / "fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        target = re.sub(r":\[\d+]", "", os.readlink(link))
                        things["descriptor", f"{target} in {name}"] += 1
                if pid != os.getpid():
                    memory[f"{name} {pid}"] = own_kib(process)
        things.update(("mount", line.split()[4])
                      for line in Path("/proc/self/mountinfo").read_text().splitlines()
                      if self.directory.name in line)
        things.update(("cgroup", path) for path, _, _ in os.walk("/sys/fs/cgroup")
                      if "/hutch-" in path)
        things.update(("file", f"{path}/{name}") for path, directories, files
                      in os.walk(self.directory) for name in directories + files)
        # A VM whose maker is alive and no descendant is somebody else's.
        things["VM", "in KVM"] = sum(maker in threads or not Path(f"/proc/{maker}").exists()
                                     for maker in vm_makers())
        return Counter({key: count for key, count in things.items()
                        if not self.expected.search(key[1])}), memory

    def begin(self):
        """Takes what is there now as the baseline."""
        self.things, self.memory = self._take()

    def _excess(self):
        things, memory = self._take()
        self.growth_kib = {user: memory[user] - self.memory[user]
                           for user in self.memory if user in memory}
        leaks = [(kind, f"{count} more: {name}")
                 for (kind, name), count in (things - self.things).items()]
        for user, kib in self.growth_kib.items():
            kind, slack = (("kernel memory", KERNEL_SLACK_KIB) if user == "the kernel" else
                           ("memory", PROCESS_SLACK_KIB))
            leaks += [(kind, f"{kib} KiB more: {user}")] * (kib > slack)
        return leaks

    def leaks(self, patience_s=DEADLINE_S):
        """The (kind, description) of what is still above the baseline when the time has passed."""
        deadline = time.monotonic() + patience_s
        while (leaks := self._excess()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return leaks
