"""Samples of saving and restoring the freestanding guest."""

import atexit
import contextlib
import functools
import http.client
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, TypeVar

from bench.monitors import BARE, HUTCH, SCRATCH, Monitor
from bench.process import MIB, TIMEOUT_S, BenchError, Process, lasting_directory, milliseconds
from bench.stopwatch import connect, request, time_of

T = TypeVar("T")

CLONES = 100
IN_USE_MIB = 1024
DIRTY_BYTES_PER_S = 25 * MIB
DIRTY_PIECE = MIB // 4


def files_in(directory: Path) -> dict[str, Path]:
    return {"snapshot_path": directory / "state", "mem_file_path": directory / "memory"}


class Vm(Process):
    """A monitor, and a connection to its API."""

    def __init__(self, directory: Path, name: str, monitor: Monitor = HUTCH,
                 flags: tuple[str, ...] = ()) -> None:
        path = directory / f"{name}.sock"
        self._api = http.client.HTTPConnection("localhost")
        self._api.sock = stream = socket.socket(socket.AF_UNIX)
        super().__init__([monitor.program, "--api-sock", str(path), "--level", "Error", *flags])
        deadline = time.monotonic() + TIMEOUT_S
        while stream.connect_ex(str(path)) and time.monotonic() < deadline:
            time.sleep(0.0001)
        stream.settimeout(TIMEOUT_S)

    def __enter__(self) -> "Vm":
        return self

    def __exit__(self, *exception: object) -> None:
        self._api.close()
        super().__exit__(*exception)

    def request(self, method: str, path: str, **body: object) -> Any:
        self._api.request(method, path, json.dumps(body, default=str) if body else None)
        reply = self._api.getresponse()
        text = reply.read().decode()
        if reply.status >= 300:
            raise BenchError(f"{method} {path}: {text}")
        return text and json.loads(text)

    def boot(self, memory_mib: int, in_use_mib: int, is_tracked: bool = False) -> None:
        self.request("PUT", "/machine-config", vcpu_count=1, mem_size_mib=memory_mib,
                     track_dirty_pages=is_tracked)
        self.request("PUT", "/boot-source", kernel_image_path=BARE, boot_args='bare="shell"')
        self.request("PUT", "/actions", action_type="InstanceStart")
        self.wait_for("shell:\n")
        for start_mib in range(0, in_use_mib, 16):
            self.fill(start_mib * MIB, min(16, in_use_mib - start_mib) * MIB)

    def fill(self, start: int, size: int) -> None:
        self.ask(f"fill {SCRATCH + start} {size} 1", "fill:\n")

    def save(self, directory: Path, type: str = "Full") -> None:
        self.request("PATCH", "/vm", state="Paused")
        self.request("PUT", "/snapshot/create", snapshot_type=type, **files_in(directory))
        self.request("PATCH", "/vm", state="Resumed")

    def save_live(self, directory: Path) -> float:
        """Returns the milliseconds of pause that the monitor reports."""
        reply = self.request("PUT", "/snapshot/create", live=True, **files_in(directory))
        return float(reply["pause_us"]) / 1000

    def load(self, directory: Path) -> None:
        self.request("PUT", "/snapshot/load", resume_vm=True, **files_in(directory))


def make_snapshot(memory_mib: int, directory: Path, monitor: Monitor = HUTCH) -> None:
    with Vm(directory, "parent", monitor) as parent:
        parent.boot(memory_mib, 16)
        parent.save(directory)


@functools.cache
def lasting_snapshot(memory_mib: int, monitor: Monitor) -> Path:
    make_snapshot(memory_mib, directory := lasting_directory(), monitor)
    return directory


def restoring(monitor: Monitor, files: Path, directory: Path) -> tuple[list[str], list[str]]:
    """The stopwatch's command and steps."""
    path = directory / "api.sock"
    load = request("PUT", "/snapshot/load", snapshot_path=files / "state", resume_vm=True,
                   mem_backend={"backend_type": "File", "backend_path": files / "memory"})
    return ([monitor.program, "--api-sock", str(path), "--level", "Error"],
            [connect(path), load, "type ram\n", "expect ram:"])


def spawn_to_reply(memory_mib: int, monitor: Monitor, directory: Path) -> float:
    command, steps = restoring(monitor, lasting_snapshot(memory_mib, monitor), directory)
    return time_of(command, *steps)


def full_time(monitor: Monitor, directory: Path) -> float:
    with Vm(directory, "vm", monitor) as vm:
        vm.boot(1024, 1024 // 10)
        return milliseconds(lambda: vm.save(directory))


@functools.cache
def large_vm() -> Vm:
    """Samples share it, since touching its memory can take far longer than they do."""
    vm = Vm(lasting_directory(), "vm")
    atexit.register(vm.__exit__)
    vm.boot(IN_USE_MIB + SCRATCH // MIB, IN_USE_MIB)
    return vm


def save_while_dirtying(save: Callable[[Vm, Path], T], directory: Path) -> tuple[float, T]:
    """Returns the longest wait for the guest to rewrite a piece, and what the save returned."""
    vm = large_vm()
    start, written, longest_s = time.monotonic(), 0, 0.0
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(save, vm, directory)
        while not saving.done():
            asked = time.monotonic()
            vm.fill(written % (IN_USE_MIB * MIB), DIRTY_PIECE)
            longest_s = max(longest_s, time.monotonic() - asked)
            written += DIRTY_PIECE
            time.sleep(max(0, start + written / DIRTY_BYTES_PER_S - time.monotonic()))
    return longest_s * 1000, saving.result()


def longest_wait(save: Callable[[Vm, Path], object], directory: Path) -> float:
    return save_while_dirtying(save, directory)[0]


def reported_pause(directory: Path) -> float:
    return save_while_dirtying(Vm.save_live, directory)[1]


def diff(memory_mib: int, dirty_mib: int, directory: Path) -> tuple[float, float]:
    """Returns its milliseconds and its MiB."""
    with Vm(directory, "vm") as vm:
        vm.boot(memory_mib, 16, is_tracked=True)
        (directory / "base").mkdir()
        vm.save(directory / "base")
        vm.fill(0, dirty_mib * MIB)
        elapsed_ms = milliseconds(lambda: vm.save(directory, "Diff"))
    return elapsed_ms, os.stat(directory / "memory").st_blocks * 512 / MIB


def private_memory(directory: Path) -> float:
    """Each clone has read a mebibyte that its parent wrote, and halted."""
    make_snapshot(128, directory)
    with contextlib.ExitStack() as stack:
        clones = []
        for number in range(CLONES):
            clones.append(clone := stack.enter_context(Vm(directory, f"clone{number}")))
            clone.load(directory)
            clone.ask(f"crc {SCRATCH} {MIB}; halt", "halt:\n")
        total_kib = sum(it.private_kib for clone in clones for it in clone.mappings())
    return total_kib / CLONES
