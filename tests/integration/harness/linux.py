"""
A Linux guest under hutch-vmm, with the default root and its agent. Mark its tests `linux`.

    @pytest.fixture(scope="module")
    def guest():
        with Guest(vcpus=2, drives=[{"drive_id": "data", "path_on_host": path}]) as guest:
            yield guest

    def test_something(guest):
        assert guest.check("blockdev --getsize64 /dev/vdb") == "1048576"
"""

import contextlib

import pytest

from harness import agent
from harness.monitor import KERNEL, ROOTFS, Monitor, wait_until

BOOT_ARGS = "console=ttyS0 quiet reboot=k panic=-1 rootfstype=squashfs swiotlb=noforce"
GUEST_CID = 3


class Guest(agent.Client):
    """
    Boots, and waits for the agent.

    `drives` and `interfaces` are the bodies of their PUTs; the root is /dev/vda, so these drives
    start at /dev/vdb. `boot_args` is added to the command line. `machine`, `boot_source` and `root`
    are laid over those bodies, and `root=None` leaves the root drive out. `configure(monitor)` runs
    last before the start. `monitor` is a Monitor to take over, if the default one will not do.
    """

    running = []

    def __init__(self, *, vcpus=1, memory_mib=128, kernel=KERNEL, boot_args="", drives=(),
                 interfaces=(), machine=(), boot_source=(), root=(), configure=None, monitor=None,
                 port=agent.PORT):
        monitor = self._take_over(monitor, port)
        if root is not None:
            drives = [dict(drive_id="root", path_on_host=ROOTFS, is_root_device=True,
                           is_read_only=True) | dict(root), *drives]
        try:
            monitor.put("/machine-config",
                        dict(vcpu_count=vcpus, mem_size_mib=memory_mib) | dict(machine))
            monitor.put("/boot-source",
                        dict(kernel_image_path=kernel, boot_args=f"{BOOT_ARGS} {boot_args}".strip())
                        | dict(boot_source))
            for drive in drives:
                monitor.put(f"/drives/{drive['drive_id']}", {"is_root_device": False} | drive)
            for interface in interfaces:
                monitor.put(f"/network-interfaces/{interface['iface_id']}", interface)
            monitor.put("/vsock", dict(guest_cid=GUEST_CID, uds_path=self.vsock_path))
            if configure:
                configure(monitor)
            monitor.start()
            wait_until(self._dial, "the agent").close()
        except BaseException:
            self.close()
            raise

    def _take_over(self, monitor, port):
        self.monitor = monitor or Monitor()
        self.vsock_path = self.monitor.directory / "vsock"
        self.port = port
        self.running.append(self)
        return self.monitor

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if self in self.running:
            self.running.remove(self)
            self.monitor.close()

    def _dial(self):
        assert self.monitor.process.poll() is None, f"the monitor ended: {self.monitor.wait()}"
        return agent.dial(self.vsock_path, self.port)

    def session(self):
        """A guest that is busy may miss the 2 s that the monitor gives it to accept."""
        return agent.Session(wait_until(self._dial, "the agent to accept a connection"))

    def check(self, command, input=b"", **options):
        """Runs a command that must succeed, and returns its output as stripped text."""
        result = self.run(command, input, **options)
        assert result.status == 0, f"{command}: {result}"
        return result.text

    def install(self, source, path):
        """Copies a file, such as a static program, into the guest and makes it executable."""
        with open(source, "rb") as file:
            self.check(["sh", "-c", 'cat >"$0" && chmod +x "$0"', path], file.read())


class Clone(Guest):
    """A Guest from a Snapshot. Keywords are fields of the load. It does not wait for the agent."""

    def __init__(self, snapshot, **fields):
        monitor = self._take_over(None, agent.PORT)
        try:
            snapshot.load(monitor, vsock_override=dict(uds_path=self.vsock_path), **fields)
        except BaseException:
            self.close()
            raise


@pytest.fixture
def boot_linux():
    """Makes Guests that are killed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Guest(**options))


@pytest.hookimpl(hookwrapper=True, specname="pytest_runtest_makereport")
def pytest_show_consoles_on_failure():
    """A guest that a module shares would otherwise show its console only at the very end."""
    report = (yield).get_result()
    if report.failed:
        for guest in Guest.running:
            report.sections.append(("guest console", guest.monitor.console[-8000:]))
