"""A monitor's process, from spawn to kill, and what every kind of sample uses."""

import atexit
import functools
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

KIB, MIB = 1 << 10, 1 << 20
TIMEOUT_S = 60


class BenchError(Exception):
    pass


def lasting_directory() -> Path:
    """A new one, which is removed when this process ends."""
    path = tempfile.mkdtemp(prefix="hutch-bench-", dir="/tmp")
    atexit.register(shutil.rmtree, path)
    return Path(path)


@functools.cache
def shared_directory() -> Path:
    """The same for every sample of a measure."""
    return lasting_directory()


def milliseconds(action: Callable[[], object]) -> float:
    start_ns = time.monotonic_ns()
    action()
    return (time.monotonic_ns() - start_ns) / 1e6


def noting_peak(file: Path) -> tuple[str, ...]:
    """Goes before a command, which as a fork of this process would start at this one's peak KiB."""
    return "/usr/bin/time", "--format=%M", f"--output={file}"


def kib_in(text: str, key: str) -> int:
    return int(re.findall(rf"^{key}: +(\d+) kB", text, re.M)[0])


@dataclass(frozen=True)
class Mapping:
    size_kib: int
    resident_kib: int
    anonymous_kib: int
    private_kib: int  # written by this process, and shared with no other
    is_writable: bool


class Process:
    def __init__(self, command: list[str]) -> None:
        self._output = b""
        self._pipe, write_end = os.pipe()
        self._spawned_ns = time.monotonic_ns()
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=write_end,
                                         stderr=write_end, bufsize=0)
        self.pid = self._process.pid
        os.close(write_end)

    @property
    def output(self) -> str:
        """What has been read of it since the last question."""
        return self._output.decode(errors="replace")

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.communicate()
        os.close(self._pipe)

    def wait_for(self, text: str) -> float:
        """Returns the milliseconds from the spawn until the text came out."""
        while text.encode() not in self._output:
            ready = select.select([self._pipe], [], [], TIMEOUT_S)[0]
            data = os.read(self._pipe, 65536) if ready else b""
            if not data:
                raise BenchError(f"{self._process.args!r} never printed {text!r}:\n{self.output}")
            self._output += data
        return (time.monotonic_ns() - self._spawned_ns) / 1e6

    def ask(self, line: str, answer: str) -> float:
        """Types a line, and then waits as wait_for() does for an answer that is new."""
        assert self._process.stdin
        self._output = b""
        self._process.stdin.write(f"{line}\n".encode())
        return self.wait_for(answer)

    def mappings(self) -> list[Mapping]:
        text = Path(f"/proc/{self.pid}/smaps").read_text()
        return [Mapping(kib_in(entry, "Size"), kib_in(entry, "Rss"), kib_in(entry, "Anonymous"),
                        kib_in(entry, "Private_Dirty"), "wr" in flags.split())
                for entry, flags in re.findall(r"(.*?)^VmFlags:(.*?)$", text, re.M | re.S)]
