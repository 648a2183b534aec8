"""A download by the same client from the same server, through the gateway and over virtio-net."""

import contextlib
import socket
import subprocess
import time
from pathlib import Path
from typing import Iterator

from bench.monitors import BUILD, HUTCH, LINUX, ROOTFS, Machine
from bench.process import TIMEOUT_S, BenchError, Process

SIZE_MIB = 128
MEMORY_MIB = 512
TAP = "download0"
SERVER, GUEST = "203.0.113.1", "203.0.113.2"
# It reads in blocks of 64 KiB, where busybox's wget and nc read 4 KiB or less.
CLIENT = f"nc {SERVER} 80 -e dd of=/dev/null bs=64k"


@contextlib.contextmanager
def listening() -> Iterator[socket.socket]:
    subprocess.run(["sh", "-ec", f"ip tuntap add {TAP} mode tap; ip link set {TAP} up; "
                                 f"ip address add {SERVER}/24 dev {TAP}"], check=True)
    try:
        with socket.create_server((SERVER, 80)) as listener:
            listener.settimeout(TIMEOUT_S)
            yield listener
    finally:
        subprocess.run(["ip", "link", "delete", TAP], check=True)


def serve(listener: socket.socket) -> float:
    """Milliseconds from the first byte until the client, having read the last, has closed."""
    block = bytes(1 << 20)
    with listener.accept()[0] as stream:
        stream.settimeout(TIMEOUT_S)
        began_ns = time.monotonic_ns()
        for _ in range(SIZE_MIB):
            stream.sendall(block)
        stream.shutdown(socket.SHUT_WR)
        if stream.recv(1):
            raise BenchError("the client sent something")
        return (time.monotonic_ns() - began_ns) / 1e6


def through_gateway(directory: Path) -> float:
    with listening() as listener, subprocess.Popen(
            [str(BUILD / "hutch"), "run", "--cold", f"--memory={MEMORY_MIB}M", f"--allow={SERVER}",
             "--", "sh", "-c", f"{CLIENT} 2>/dev/null"], env={"HUTCH_HOME": str(directory)}) as run:
        elapsed_ms = serve(listener)
    if run.returncode:
        raise BenchError(f"hutch run exited with {run.returncode}")
    return elapsed_ms


def over_virtio_net(directory: Path) -> float:
    machine = Machine(
        LINUX,
        "console=ttyS0 quiet reboot=t panic=-1 swiotlb=noforce root=/dev/vda ro "
        f'ip={GUEST}::::::off init=/bin/sh -- -c "{CLIENT}; read _"',
        MEMORY_MIB, ROOTFS, TAP)
    with listening() as listener, Process(HUTCH.command(machine, directory)) as monitor:
        elapsed_ms = serve(listener)
        monitor.wait_for("records out")
        return elapsed_ms
