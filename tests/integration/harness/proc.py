"""What /proc says of a process. A thread's id will do for `pid`."""

import contextlib
import os
from pathlib import Path


def name_of(pid):
    """None if it has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def status_of(pid):
    """The words of each field of its status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {field: text.split() for field, text in (line.split(":", 1) for line in lines)}


def status_number(pid, field):
    """A count, or a size in KiB."""
    return int(status_of(pid)[field][0])


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def threads_of(pid):
    return [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]


def children_of(pid, name=None):
    """The ids of all its threads' children, or of those with that name."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()
            if name is None or name_of(child) == name]
