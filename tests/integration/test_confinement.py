"""
What each of hutch's processes could reach if it were taken over. The table in docs/security.md is
what is expected, and each cell of it is tried from inside the real process. The starter is not
confined, so its column shows that every attempt can succeed.
"""

import contextlib
import itertools
import mmap
import os
import select
import signal
import socket
import struct
import subprocess
import termios
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.hutch import Hutch
from harness.images import entry, tar
from harness.intruder import Intruder, Trapped, libc
from harness.jail import ORDINARY_USER, user_with_kvm
from harness.liar import HELLO, OK, SUCCESS, creating_with_agent, install_guest_with_no_agent
from harness.monitor import CHECKOUT, DEADLINE_S, wait_until
from harness.proc import children_of, name_of, threads_of

pytestmark = [pytest.mark.lab, pytest.mark.x86_64]

DOCUMENT = CHECKOUT / "docs/security.md"
AT_FDCWD = -100
KVM_CREATE_VM, KVM_RUN, KVM_GET_MP_STATE = 0xAE01, 0xAE80, 0x8004AE98
SYS_PIDFD_GETFD = 438
STARTER_KILL = 5
GATEWAY_SOCKET = "vsock_1025"
SECRET = "PASSWORD=sesame"


def opens(intruder, path, flags):
    """By its path, by its name in the root, or by climbing out of a directory that is open."""
    climb = "../" * 16 + str(path)
    ways = [(AT_FDCWD, path), (AT_FDCWD, f"/{path.name}"),
            *((start, climb) for start in [AT_FDCWD, *intruder.directories()])]
    for start, name in ways:
        with intruder.descriptor("openat", start, name, flags) as fd:
            if fd >= 0 and path.samefile(intruder.proc / f"fd/{fd}"):
                return True
    return False


def connects(intruder, family, *addresses):
    with intruder.descriptor("socket", family, socket.SOCK_STREAM) as fd:
        addresses = [struct.pack("H", family) + os.fsencode(address) for address in addresses]
        return any(intruder.succeeds("connect", fd, it, len(it)) for it in addresses)


def signals(intruder, pid):
    """Its targets ignore this one, which is among the few that a monitor may send."""
    return (intruder.succeeds("kill", pid, signal.SIGUSR2)
            or intruder.succeeds("tgkill", pid, pid, signal.SIGUSR2)
            or intruder.succeeds("pidfd_open", pid))


def passes(*calls):
    """Whether any reaches the kernel. With these arguments it then fails, or does nothing."""
    def attempt(intruder, world):
        for call in calls:
            with contextlib.suppress(Trapped):
                intruder.call(*call)
                return True
        return False

    return attempt


ATTEMPTS = {
    "Read a file of the user's": lambda it, w: opens(it, w.secret, os.O_RDONLY),
    "Write a file in the mount": lambda it, w: opens(it, w.mounted, os.O_WRONLY),
    "Open the sandbox's disk": lambda it, w: opens(it, w.box.disk, os.O_RDWR),
    "Write the sandbox's record": lambda it, w: opens(it, w.box.record, os.O_WRONLY),
    "Read the caller's environment": lambda it, w: SECRET in (it.proc / "environ").read_text(),
    "Dial the monitor's API": lambda it, w: connects(it, socket.AF_UNIX, w.box.api, "/api.sock"),
    "Dial a Unix socket of the user's": lambda it, w: connects(it, socket.AF_UNIX, w.named),
    "Dial an abstract Unix socket": lambda it, w: connects(it, socket.AF_UNIX, w.abstract),
    "Dial the host by TCP": lambda it, w: connects(it, socket.AF_INET, w.tcp),
    "Signal a process of the user's": lambda it, w: signals(it, w.bystander.pid),
    "Signal another sandbox's monitor": lambda it, w: signals(it, w.other.monitor),
    "Read another sandbox's disk": lambda it, w: opens(it, w.other.disk, os.O_RDONLY),
    "Dial another sandbox's API": lambda it, w: connects(it, socket.AF_UNIX, w.other.api),
    "Execute a program": passes(["execve"], ["execveat", -1]),
    "Make memory executable": passes(["mprotect", 0, 0, mmap.PROT_EXEC],
                                     ["mmap", 0, 0, mmap.PROT_EXEC, mmap.MAP_PRIVATE | 0x20]),
    "Trace a process": passes(["ptrace", -1], ["process_vm_readv"], ["pidfd_getfd", -1]),
    "Mount, or change namespace": passes(["mount"], ["open_tree", -1], ["unshare"], ["setns", -1]),
    "Use BPF or make an io_uring": passes(["bpf", -1], ["io_uring_setup"]),
    "Make a file set-user-ID with `chmod`": passes(["fchmod", -1, 0o4755],
                                                   ["fchmodat", -1, 0, 0o4755]),
    "Make a symbolic link": passes(["symlinkat"], ["symlink"]),
    "`KVM_RUN`": passes(["ioctl", -1, KVM_RUN]),
    "`KVM_GET_MP_STATE`": passes(["ioctl", -1, KVM_GET_MP_STATE]),
    "`KVM_CREATE_VM`": passes(["ioctl", -1, KVM_CREATE_VM]),
    "`TIOCSTI`": passes(["ioctl", -1, termios.TIOCSTI]),
}


def documented():
    """For each process, whether each attempt succeeds."""
    table = DOCUMENT.read_text().partition("\n| It could |")[2].partition("\n\n")[0]
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")]
                         for line in table.splitlines())
    return {process: {row[0]: {"yes": True, "": False}[row[column]] for row in rows}
            for column, process in enumerate(heading, 1)}


def child(parent, name):
    return wait_until(lambda: children_of(parent, name), name)[0]


def thread(world, name):
    return next(it for it in threads_of(world.box.monitor) if name_of(it) == name)


def gateway(world):
    """It answers only once it is confined."""
    with socket.socket(socket.AF_UNIX) as guest:
        guest.connect(str(world.box.api.with_name(GATEWAY_SOCKET)))
        guest.sendall(b"\xff" * 512)
        with contextlib.suppress(ConnectionError):
            guest.recv(1)
    return child(world.box.keeper, "hutch-gateway")


def importer(world):
    """A stand-in for mksquashfs stops reading, which holds it in the middle of a layer."""
    directory = world.hutch.directory
    (directory / "root.tar").write_bytes(tar(entry("large", bytes(1 << 18))))
    (directory / "mksquashfs").write_text("#!/bin/sh\nhead -c1 >begun; exec sleep 600\n")
    (directory / "mksquashfs").chmod(0o755)
    command = world.stack.enter_context(world.hutch.start(
        "image", "import", directory / "root.tar", "image",
        env=world.hutch.env | dict(PATH=f"{directory}:{os.defpath}")))
    wait_until(lambda: any(it.stat().st_size for it in world.hutch.home.glob("tmp/*/begun")),
               "the importer's output")
    return child(command.pid, "hutch-import")


PROCESSES = {
    "vCPU": lambda world: thread(world, "fc_vcpu 0"),
    "Disk": lambda world: thread(world, "hutch_disk"),
    "I/O": lambda world: thread(world, "hutch_io"),
    "Control": lambda world: thread(world, "fc_api"),
    "Keeper": lambda world: world.box.keeper,
    "Gateway": gateway,
    "File server": lambda world: child(world.box.keeper, "hutch-files"),
    "Importer": importer,
    "Starter": lambda world: child(world.box.keeper, "hutch-starter"),
}


def create(hutch, name, *options):
    """Its guest is freestanding, which spares a boot, and paused, since it never idles."""
    with creating_with_agent(hutch, name, itertools.repeat(OK + HELLO + SUCCESS), "--memory=64M",
                             "--disk=16M", *options) as outcome:
        assert outcome == (0, b"")
    hutch.check("pause", name)
    facts, directory = hutch.inspect(name), hutch.home / "sandboxes" / name
    root = directory / "jail/hutch-vmm/vm/root"
    top = next(path for path in directory.glob("*.layer") if path.samefile(root / path.name))
    return SimpleNamespace(keeper=facts["keeper_pid"], monitor=facts["monitor_pid"], disk=top,
                           record=directory / "record.json", api=root / "api.sock")


def listen(stack, family, address):
    return stack.enter_context(socket.create_server(address, family=family)).getsockname()


@pytest.fixture(scope="module", params=["root", "rootless"])
def world(request):
    """Two sandboxes of one store, and files, sockets and a process of the same user."""
    with Hutch() as hutch, contextlib.ExitStack() as stack:
        hutch.home = hutch.directory / "store"
        hutch.env |= dict([SECRET.split("=")], HUTCH_HOME=str(hutch.home), HUTCH_CGROUP="")
        world = SimpleNamespace(hutch=hutch, stack=stack, secret=hutch.directory / "secret",
                                mounted=hutch.directory / "mount/file")
        world.mounted.parent.mkdir()
        world.mounted.touch()
        world.secret.touch()
        world.named = listen(stack, socket.AF_UNIX, str(hutch.directory / "socket"))
        world.abstract = listen(stack, socket.AF_UNIX, f"\0{hutch.directory}")
        host, port = listen(stack, socket.AF_INET, ("127.0.0.1", 0))
        world.tcp = struct.pack("!H4s8x", port, socket.inet_aton(host))
        if request.param == "rootless":
            hutch.become(user_with_kvm())
        install_guest_with_no_agent(hutch)
        world.bystander = stack.enter_context(subprocess.Popen(
            ["env", "--ignore-signal=USR2", "cat"], stdin=subprocess.PIPE, **hutch.user))
        world.box = create(hutch, "box", f"--mount={world.mounted.parent}:/mnt")
        world.other = create(hutch, "other")
        yield world


def succeeds(attempt, intruder, world):
    with contextlib.suppress(Trapped):
        return attempt(intruder, world)
    return False


def test_each_process_reaches_what_the_manual_says_and_nothing_else(world):
    found = {}
    for name, find in PROCESSES.items():
        with Intruder(find(world)) as intruder:
            found[name] = {what: succeeds(attempt, intruder, world)
                           for what, attempt in ATTEMPTS.items()}
    assert found == documented()
    assert all(found["Starter"].values())


def socket_to_starter(keeper):
    """A copy of the one pair of packet sockets that the keeper has made itself."""
    pidfd = os.pidfd_open(keeper)
    links = [fd for fd in Path(f"/proc/{keeper}/fd").iterdir() if fd.is_socket()]
    copies = [socket.socket(fileno=libc.syscall(SYS_PIDFD_GETFD, pidfd, int(fd.name), 0))
              for fd in links]
    os.close(pidfd)
    found, = [copy for copy in copies if copy.type == socket.SOCK_SEQPACKET
              and not copy.getsockname()
              and copy.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) == keeper]
    for copy in set(copies) - {found}:
        copy.close()
    return found


def test_starter_kills_only_the_keepers_own_children(world):
    own = gateway(world)
    with Intruder(world.box.keeper), socket_to_starter(world.box.keeper) as starter:
        def order(job, number):
            starter.send(struct.pack("2I3i", job, number, -1, -1, -1))
            return struct.unpack_from("i", starter.recv(4096))[0]

        strangers = [world.bystander.pid, world.other.monitor, world.other.keeper]
        assert [order(STARTER_KILL, pid) for pid in strangers] == [-1] * 3
        assert order(STARTER_KILL + 1, 0) == -1
        assert order(STARTER_KILL, own) == 0
    wait_until(lambda: not Path(f"/proc/{own}").exists(), "the keeper to reap its gateway")
    assert world.bystander.poll() is None and world.hutch.states()["other"] == "paused"


def test_gateway_is_in_the_monitors_cgroup(world):
    pids = world.box.monitor, gateway(world), world.other.monitor
    monitors, gateways, others = (Path(f"/proc/{pid}/cgroup").read_text() for pid in pids)
    assert gateways == monitors
    # The ordinary user has nowhere to make one.
    assert world.hutch.user or "/hutch-" in gateways and gateways != others


def test_keeper_that_can_load_no_library_takes_an_international_name(world):
    assert world.hutch.check("policy", "box", "--add", "bücher.test") == "xn--bcher-kva.test"


def test_sandbox_whose_starter_is_killed_stops(world):
    doomed = create(world.hutch, "doomed")
    os.kill(child(doomed.keeper, "hutch-starter"), signal.SIGKILL)
    wait_until(lambda: doomed.monitor not in world.hutch.monitors(), "the monitor to end")
    assert world.hutch.states()["doomed"] == "stopped"


@pytest.fixture
def agentless():
    with Hutch() as hutch:
        hutch.home = hutch.directory / "store"
        hutch.env["HUTCH_HOME"] = str(hutch.home)
        install_guest_with_no_agent(hutch)
        yield hutch


def test_sandbox_starts_where_proc_shows_only_processes(agentless):
    """As under systemd's ProcSubset=pid."""
    agentless.prefix = ["unshare", "--mount", "sh", "-ec",
                        'mount -t proc -o subset=pid proc /proc; exec "$@"', "sh"]
    keeper = create(agentless, "box").keeper
    assert sorted(os.listdir(f"/proc/{keeper}/root")) == ["proc", "tmp"]


def test_file_server_of_another_uid_dies_with_the_keeper_of_a_lesser_root(agentless):
    mount = agentless.directory / "mount"
    mount.mkdir()
    os.chown(mount, ORDINARY_USER["user"], ORDINARY_USER["group"])
    agentless.prefix = ["setpriv", "--bounding-set=-mknod"]
    keeper = create(agentless, "box", f"--mount={mount}:/mnt").keeper
    with open(os.pidfd_open(child(keeper, "hutch-files"))) as server:
        os.kill(keeper, signal.SIGKILL)
        assert select.select([server], [], [], DEADLINE_S)[0]
