"""A monitor's process, from spawn to kill."""

import os
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_S = 60


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Mapping:
    size_kib: int
    resident_kib: int
    private_kib: int  # written by this process, and shared with no other
    is_writable: bool


class Process:
    def __init__(self, command: list[str]) -> None:
        self._output = b""
        self._pipe, write_end = os.pipe()
        self._spawned_ns = time.monotonic_ns()
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=write_end,
                                         stderr=write_end, bufsize=0)
        os.close(write_end)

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
                raise BenchError(f"{self._process.args!r} never printed {text!r}:\n"
                                 + self._output.decode(errors="replace"))
            self._output += data
        return (time.monotonic_ns() - self._spawned_ns) / 1e6

    def ask(self, line: str, answer: str) -> float:
        """Types a line, and then waits as wait_for() does for an answer that is new."""
        assert self._process.stdin
        self._output = b""
        self._process.stdin.write(f"{line}\n".encode())
        return self.wait_for(answer)

    def mappings(self) -> list[Mapping]:
        lines = [line.split() for line in Path(f"/proc/{self._process.pid}/smaps").open()]
        columns = ([line[1:] for line in lines if line[0] == key]
                   for key in ("Size:", "Rss:", "Private_Dirty:", "VmFlags:"))
        return [Mapping(int(size[0]), int(rss[0]), int(private[0]), "wr" in flags)
                for size, rss, private, flags in zip(*columns, strict=True)]
