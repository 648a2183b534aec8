"""Times that are too short for Python to take. stopwatch.c takes them, and explains the steps."""

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Iterator

from bench.monitors import BUILD
from bench.process import BenchError

STOPWATCH = BUILD / "bench/stopwatch"


def connect(path: Path) -> str:
    return f"connect {path}"


def request(method: str, path: str, **body: object) -> str:
    text = json.dumps(body, default=str) if body else ""
    length = f"Content-Length: {len(text)}\r\n" if body else ""
    return f"request {method} {path} HTTP/1.1\r\n{length}\r\n{text}"


@contextlib.contextmanager
def running(command: list[str], steps: list[str], times: int = 1,
            keep: bool = False) -> Iterator[Iterator[float]]:
    """Gives each run's milliseconds. Monitors that are kept last as long as the context."""
    with subprocess.Popen([STOPWATCH, f"--times={times}", *(["--keep"] if keep else []),
                           *(f"--step={step}" for step in steps), "--", *command], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as stopwatch:
        def read_time() -> float:
            assert stopwatch.stdout and stopwatch.stderr
            if line := stopwatch.stdout.readline():
                return float(line)
            raise BenchError(f"{command[0]}: {stopwatch.stderr.read()}")

        yield (read_time() for _ in range(times))


def time_of(command: list[str], *steps: str) -> float:
    with running(command, list(steps)) as times:
        return next(times)
