"""
How the cost of a job grows with its size. Each sample is processor time and peak memory, which
other work on the host disturbs far less than it does the clock. No Linux guest takes part.
"""

import contextlib
import io
import json
import os
import socket
import struct
import subprocess
import tarfile
import time
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple

from bench.model import Case, Figure, Measure, Target
from bench.monitors import BARE, BUILD, SCRATCH
from bench.places import LAB, NATIVE_SLOW
from bench.process import BenchError, kib_in, noting_peak
from bench.snapshots import Vm

# Milliseconds, and KiB.
Cost = tuple[float, float]

PEERS = BUILD / "tests/peers"
FUSE_LOOKUP, FUSE_OPENDIR, FUSE_READDIR = 1, 27, 28
GATEWAY_RULE, GATEWAY_APPLY = 1, 2


def cost_of_command(directory: Path, *command: str | Path, input: bytes = b"") -> Cost:
    """With its children."""
    (directory / "input").write_bytes(input)
    with (directory / "input").open() as stdin:
        process = subprocess.Popen(
            [*noting_peak(directory / "peak"), *command], stdin=stdin, stdout=subprocess.DEVNULL,
            cwd=directory, env={"HUTCH_HOME": str(directory / "home"), "PATH": os.defpath})
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise BenchError(f"{command[:3]} failed")
    return 1000 * (usage.ru_utime + usage.ru_stime), float((directory / "peak").read_text())


def hutch(directory: Path, *arguments: str | Path, input: bytes = b"") -> Cost:
    return cost_of_command(directory, BUILD / "hutch", *arguments, input=input)


def cost_so_far(pid: int) -> Cost:
    clock_of_process = ~pid << 3 | 2
    return (1000 * time.clock_gettime(clock_of_process),
            kib_in(Path(f"/proc/{pid}/status").read_text().replace("\t", " "), "VmHWM"))


@contextlib.contextmanager
def server(path: Path, *command: str | Path) -> Iterator[int]:
    """Runs a program with a listening socket for its input, and gives its id."""
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener, subprocess.Popen(
            command, stdin=listener.fileno(), stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def connect(path: Path) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(str(path))
    return stream


def tar(files: Iterable[tuple[str, bytes]]) -> bytes:
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as archive:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def import_files(width: int, count: int, directory: Path) -> Cost:
    """No directory has more than `width` entries, and no two files are alike."""
    root = tar((f"usr/{n // width // width}/{n // width}/{n}", b"%d" % n) for n in range(count))
    return hutch(directory, "image", "import", "-", "it", input=root)


def import_layers(count: int, directory: Path) -> Cost:
    """Each layer adds 100 files, and removes one of the layer below."""
    layers = {str(n): tar([(f"{n - 1}/.wh.0", b""),
                           *((f"{n}/{m}", b"%d %d" % (n, m)) for m in range(100))])
              for n in range(count)}
    config = dict(os="linux", architecture=dict(x86_64="amd64").get(os.uname().machine, "arm64"),
                  rootfs=dict(diff_ids=[f"sha256:{sha256(it).hexdigest()}"
                                        for it in layers.values()]))
    documents = {"config": config, "manifest.json": [dict(Config="config", Layers=list(layers))]}
    saved = tar([*layers.items(), *((name, json.dumps(it).encode())
                                    for name, it in documents.items())])
    return hutch(directory, "image", "import", "-", "it", input=saved)


def make_files(top: Path, names: Iterable[str]) -> None:
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)


def copy(direction: str, directory: Path) -> Cost:
    """The host's end, with the agent as a process beside it. Each end's code is the other's too."""
    with server(directory / "agent", PEERS / "agent"):
        return cost_of_command(directory, PEERS / "copy", directory / "agent", direction,
                               directory / "source", directory / "copy")


def copy_files(direction: str, count: int, directory: Path) -> Cost:
    make_files(directory / "source", (f"{n // 100}/{n}" for n in range(count)))
    return copy(direction, directory)


def copy_deep(depth: int, directory: Path) -> Cost:
    subprocess.run(["mkdir", "-p", directory / "source" / ("d/" * depth)], check=True)
    try:
        return copy("out", directory)
    finally:
        subprocess.run(["rm", "-rf", "source", "copy"], cwd=directory, check=True)


def plant(directory: Path, shelf: str, count: int) -> None:
    """Entries that have a record and a layer, which is all that these commands read."""
    record = dict(version=1, created="2001-02-03T04:05:06Z", spec=dict(cpus=1))
    for number in range(count):
        make_files(directory / f"home/{shelf}/it-{number}", ["1-1.layer"])
        (directory / f"home/{shelf}/it-{number}/record.json").write_text(json.dumps(record))


def list_snapshots(count: int, directory: Path) -> Cost:
    plant(directory, "snapshots", count)
    return hutch(directory, "snapshots", "ls", "--json")


def remove_sandboxes(count: int, directory: Path) -> Cost:
    plant(directory, "sandboxes", count)
    return hutch(directory, "rm", *(f"it-{number}" for number in range(count)))


def set_allow_list(count: int, directory: Path) -> Cost:
    plant(directory, "sandboxes", 1)
    return hutch(directory, "policy", "it-0", *(f"--add=host{n}.test" for n in range(count)))


def judge_hosts(rules: int, directory: Path) -> Cost:
    """The gateway takes a list, and denies 100 connections: each is held against every rule."""
    frames = [(GATEWAY_RULE, b"*.host%d.test" % n) for n in range(rules)] + [(GATEWAY_APPLY, b"")]
    keeper, theirs = socket.socketpair()
    with (keeper, theirs,
          socket.create_server(str(directory / "socket"), family=socket.AF_UNIX) as listener,
          subprocess.Popen([BUILD / "hutch-gateway"], stdin=theirs.fileno(),
                           stdout=listener.fileno()) as gateway):
        keeper.sendall(b"".join(struct.pack("<II", kind, len(it)) + it for kind, it in frames))
        keeper.recv(8)
        for _ in range(100):
            with connect(directory / "socket") as stream:
                stream.sendall(struct.pack("<HH256s", 1, 443, b"www.denied.test"))
                if stream.recv(1) != b"\1":
                    raise BenchError("the gateway did not deny a host")
        cost = cost_so_far(gateway.pid)
        keeper.shutdown(socket.SHUT_RDWR)
    return cost


def read_audit(count: int, directory: Path) -> Cost:
    record = dict(version=1, time="2001-02-03T04:05:06.000000Z", source="guest", event="process",
                  pid=2, parent=1, uid=0, program="/bin/cc", directory="/", argv=["cc", "a.c"])
    (directory / "home/audits").mkdir(parents=True)
    (directory / "home/audits/it@0.jsonl").write_text(
        f"{json.dumps(record, separators=(',', ':'))}\n" * count)
    return hutch(directory, "audit", "it")


def prune_audits(count: int, directory: Path) -> Cost:
    make_files(directory / "home/audits", (f"it-{n}@0.jsonl" for n in range(count)))
    return hutch(directory, "audits", "prune", *(f"it-{n}" for n in range(count)))


def ping(number: int, padding: str = "") -> bytes:
    message = dict(jsonrpc="2.0", id=number, method="ping", params=dict(padding=padding))
    return json.dumps(message).encode() + b"\n"


def mcp_messages(count: int, directory: Path) -> Cost:
    return hutch(directory, "mcp", input=b"".join(map(ping, range(count))))


def mcp_message(size_kib: int, directory: Path) -> Cost:
    return hutch(directory, "mcp", input=ping(1, "x" * (size_kib << 10)))


def list_mount(count: int, directory: Path) -> Cost:
    """As `ls -l` does: it reads a directory a page at a time, and looks up each name."""
    make_files(directory / "top", map(str, range(count)))
    with (server(directory / "socket", PEERS / "files", "--directory", directory / "top") as pid,
          connect(directory / "socket") as stream):
        def call(operation: int, body: bytes) -> bytes:
            stream.sendall(struct.pack("<IIQQ16x", 40 + len(body), operation, 2, 1) + body)
            length, error = struct.unpack("<Ii8x", stream.recv(16, socket.MSG_WAITALL))
            if error:
                raise BenchError(f"the file server answered: {os.strerror(-error)}")
            return stream.recv(length - 16, socket.MSG_WAITALL) if length > 16 else b""

        handle, offset = call(FUSE_OPENDIR, bytes(8))[:8], 0
        while page := call(FUSE_READDIR, handle + struct.pack("<QI20x", offset, 4096)):
            while page:
                offset, length = struct.unpack_from("<8xQI", page)
                if not page.startswith(b".", 24):
                    call(FUSE_LOOKUP, page[24:24 + length] + b"\0")
                page = page[24 + (length + 7) // 8 * 8:]
        return cost_so_far(pid)


def store_metadata(keys: int, directory: Path) -> Cost:
    (directory / "metadata").write_text(json.dumps({f"key-{n}": "value" for n in range(keys)}))
    flags = ("--metadata", str(directory / "metadata"), "--mmds-size-limit", str(1 << 24))
    with Vm(directory, "vm", flags=flags) as vm:
        vm.request("PATCH", "/mmds", one="more")
        vm.request("GET", "/mmds")
        return cost_so_far(vm.pid)


def boot_to_halt(vm: Vm, script: str) -> None:
    vm.request("PUT", "/boot-source", kernel_image_path=BARE, boot_args=f'bare="{script}; halt"')
    vm.request("PUT", "/actions", action_type="InstanceStart")
    vm.wait_for("halt:\n")


def read_layers(count: int, directory: Path) -> Cost:
    """Each layer has a block of its own, and one monitor then reads through them all."""
    (directory / "base").write_bytes(bytes(1 << 20))
    for depth in range(1, count + 2):
        with Vm(directory, f"vm{depth}") as vm:
            vm.request("PUT", "/drives/d", drive_id="d", is_root_device=False,
                       path_on_host=directory / "base",
                       layers=[directory / f"{n}.layer" for n in range(depth)])
            boot_to_halt(vm, f"blk-write 0 {8 * depth} {SCRATCH} 4096" if depth <= count else
                         f"blk-read 0 0 {SCRATCH} {1 << 20}")
            cost = cost_so_far(vm.pid)
    return cost


def hold_connections(count: int, directory: Path) -> Cost:
    """The guest has set the device up and halted, so all are open until the first times out."""
    with Vm(directory, "vm") as vm, contextlib.ExitStack() as stack:
        vm.request("PUT", "/vsock", guest_cid=3, uds_path=directory / "vsock")
        boot_to_halt(vm, "vsock-dial 1")
        streams = [stack.enter_context(connect(directory / "vsock")) for _ in range(count)]
        for stream in streams:
            stream.sendall(b"CONNECT 1\n")
        if streams[0].recv(1):
            raise BenchError("a halted guest has answered")
        cost = cost_so_far(vm.pid)
    return cost


class Job(NamedTuple):
    name: str
    what: str
    usual_size: int
    sample: Callable[[int, Path], Cost]
    needs_kvm: bool = False


def tenfold(job: Job) -> Measure:
    """A cost in proportion is 10 times as much, and one that is quadratic 100."""
    cases = tuple(Case(f"{size:,}", partial(job.sample, size))
                  for size in (10 * job.usual_size, job.usual_size))
    lacks_kvm = job.needs_kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK)
    return Measure(LAB if lacks_kvm else NATIVE_SLOW, cases,
                   Figure(f"grow-{job.name}", f"Processor time, by {job.what}", "ms",
                          (Target(15, cases[1].name),)),
                   Figure(f"grow-{job.name}-memory", f"Peak memory, by {job.what}", "KiB",
                          (Target(10, cases[1].name),)))


JOBS = (
    Job("image", "files in an image", 5_000, partial(import_files, 100)),
    Job("image-width", "files in one directory of an image", 2_000,
        partial(import_files, 1 << 30)),
    Job("image-layers", "layers of an image", 20, import_layers),
    Job("cp-in", "files that cp sends", 2_000, partial(copy_files, "in")),
    Job("cp-out", "files that cp receives", 2_000, partial(copy_files, "out")),
    Job("cp-depth", "depth of a tree that cp receives", 90, copy_deep),
    Job("policy", "rules that hutch policy adds", 500, set_allow_list),
    Job("gateway", "rules that the gateway applies", 500, judge_hosts),
    Job("audit", "records that hutch audit prints", 20_000, read_audit),
    Job("prune", "logs that hutch audits prune is given", 1_000, prune_audits),
    Job("snapshots", "snapshots listed", 500, list_snapshots),
    Job("rm", "sandboxes removed", 100, remove_sandboxes),
    Job("mcp", "messages to the MCP server", 5_000, mcp_messages),
    Job("mcp-size", "KiB in one such message", 1_024, mcp_message),
    Job("mount", "entries of a mounted directory", 2_000, list_mount),
    Job("metadata", "keys of metadata", 2_500, store_metadata),
    Job("layers", "layers of a disk", 20, read_layers, needs_kvm=True),
    Job("vsock", "vsock connections", 90, hold_connections, needs_kvm=True),
)
OF_GROWTH = tuple(map(tenfold, JOBS))
