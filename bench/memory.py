"""Samples of what a monitor keeps in memory beside its guest's RAM."""

import socket
import subprocess
from pathlib import Path

from bench.monitors import BARE, ROOTFS, SCRATCH, Machine, Monitor
from bench.process import TIMEOUT_S, BenchError, Process

MEMORY_MIB = 256
FRAME_SIZE = 1514
# Firecracker reads its TAP only when the guest has room for the largest frame.
RECEIVE_SIZE = 65 << 10
STREAM_SIZE = 64 << 10
TAP = "bench0"


def send_frame() -> None:
    """The monitor has made the TAP, and left it down."""
    subprocess.run(["ip", "link", "set", TAP, "up"], check=True)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.sendto(b"\xff" * FRAME_SIZE, (TAP, 0))


def exchange_stream(server: socket.socket) -> None:
    """With no half-close, which Firecracker takes for the end of both directions."""
    server.settimeout(TIMEOUT_S)
    with server.accept()[0] as stream, stream.makefile("rb") as reader:
        stream.settimeout(TIMEOUT_S)
        stream.sendall(bytes(STREAM_SIZE))
        if len(reader.read(STREAM_SIZE)) != STREAM_SIZE:
            raise BenchError("the guest did not echo its vsock stream")


def resident_outside_ram(process: Process) -> tuple[int, int]:
    """In KiB: all of it, and the part that is anonymous."""
    mappings = process.mappings()
    ram = [it for it in mappings if it.is_writable and it.size_kib == MEMORY_MIB * 1024]
    if len(ram) != 1:
        raise BenchError(f"{len(ram)} mappings have the size of the guest's RAM")
    mappings.remove(ram[0])
    return sum(it.resident_kib for it in mappings), sum(it.anonymous_kib for it in mappings)


def resident_memory(monitor: Monitor, directory: Path) -> tuple[int, int]:
    """After the guest has moved data through each device, and halted."""
    script = [f"blk-read 0 0 {SCRATCH} {1 << 20}", f"net-receive {SCRATCH} {RECEIVE_SIZE}",
              f"net-send {SCRATCH} {FRAME_SIZE}"]
    script += ["vsock-dial 1", "halt"] if monitor.has_vsock else ["halt"]
    machine = Machine(BARE, f'bare="{"; ".join(script)}"', MEMORY_MIB, ROOTFS, TAP,
                      directory / "vsock")

    with (socket.create_server(f"{machine.vsock}_1", family=socket.AF_UNIX) as server,
          Process(monitor.command(machine, directory)) as process):
        process.wait_for("blk-read: 0\nnet-receive:")
        send_frame()
        if monitor.has_vsock:
            exchange_stream(server)
        process.wait_for("halt:\n")
        return resident_outside_ram(process)
