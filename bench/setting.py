"""What the figures were measured on, and beside."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from bench.monitors import FIRECRACKER, QEMU_MICROVM, Monitor
from bench.process import kib_in
from bench.snapshots import Vm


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


def count_filters(status: Path) -> int:
    return int(re.findall(r"^Seccomp_filters:\s*(\d+)", status.read_text(), re.M)[0])


def installs_a_filter(monitor: Monitor) -> bool:
    with (tempfile.TemporaryDirectory(prefix="hutch-bench-", dir="/tmp") as directory,
          Vm(Path(directory), "vm", monitor) as vm):
        vm.request("PUT", "/machine-config", vcpu_count=1, mem_size_mib=128)
        counts = map(count_filters, Path(f"/proc/{vm.pid}/task").glob("*/status"))
        return max(counts) > count_filters(Path("/proc/self/status"))


def describe_build(monitor: Monitor) -> str:
    """Firecracker's releases are static, on musl. Built on glibc, it has an empty filter."""
    headers = output("readelf", "--program-headers", "--notes", monitor.program)
    return ", ".join((output(monitor.program, "--version").splitlines()[0],
                      "with shared libraries" if "INTERP" in headers else "static",
                      "on glibc" if "NT_GNU_ABI_TAG" in headers else "not on glibc",
                      f"with {'a' if installs_a_filter(monitor) else 'no'} seccomp filter"))


def describe_setting() -> dict[str, str]:
    setting = {"Host": describe_host()}
    if FIRECRACKER.is_present:
        setting["Firecracker"] = describe_build(FIRECRACKER)
    if QEMU_MICROVM.is_present:
        setting["QEMU"] = re.findall(r"\d[\d.]+", output(QEMU_MICROVM.program, "--version"))[0]
    return setting
