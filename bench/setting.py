"""What the figures were measured on, and beside."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from bench.monitors import FIRECRACKER, QEMU_MICROVM, Monitor
from bench.process import kib_in
from bench.starts import first_reply

# Instructions enough to check the architecture and allow every call.
EMPTY_FILTER_MAX = 8


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def describe_host() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    memory_gib = kib_in(Path("/proc/meminfo").read_text(), "MemTotal") / 2**20
    back_ends = " ".join(sorted(path.name for path in Path("/sys/module").glob("kvm_*")))
    file_system = output("findmnt", "--noheadings", "--output=FSTYPE", "--target=/tmp").split()[-1]
    return (f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
            f"{memory_gib:.0f} GiB, Linux {re.split('[-+]', platform.release())[0]} "
            f"with {back_ends or 'kvm'}, files on {file_system}")


def filter_length(monitor: Monitor) -> int:
    """Of the longest seccomp filter that it installs before its first reply."""
    with tempfile.TemporaryDirectory(prefix="hutch-bench-", dir="/tmp") as directory:
        trace = Path(directory, "trace")
        first_reply(["strace", "-fD", f"-o{trace}", "-etrace=seccomp,prctl", monitor.program,
                     "--api-sock"], trace.parent)
        return max(map(int, re.findall(r"{len=(\d+)", trace.read_text())), default=0)


def describe_build(monitor: Monitor) -> str:
    """Firecracker's releases are static, on musl. Built on glibc, it has an empty filter."""
    headers = output("readelf", "--program-headers", "--notes", monitor.program)
    is_empty = filter_length(monitor) <= EMPTY_FILTER_MAX
    return ", ".join((output(monitor.program, "--version").splitlines()[0],
                      "with shared libraries" if "INTERP" in headers else "static",
                      "on glibc" if "NT_GNU_ABI_TAG" in headers else "not on glibc",
                      f"with {'an empty' if is_empty else 'a'} seccomp filter"))


def describe_setting() -> dict[str, str]:
    setting = {"Host": describe_host()}
    if FIRECRACKER.is_present:
        setting["Firecracker"] = describe_build(FIRECRACKER)
    if QEMU_MICROVM.is_present:
        setting["QEMU"] = re.findall(r"\d[\d.]+", output(QEMU_MICROVM.program, "--version"))[0]
    return setting
