"""The real monitor, in each kind of jail."""

import os
import shutil
import signal
import stat

import pytest

from harness.bare import BARE_KERNEL, boot_source
from harness.jail import NEEDS_PRIVILEGE, Jail
from harness.monitor import VMM, Monitor, wait_until
from harness.proc import status_number, threads_of

pytestmark = NEEDS_PRIVILEGE

MODES = {
    "plain": [],
    "new-pid-ns": ["--new-pid-ns"],
    "daemon": ["--daemonize"],
    "daemon-in-new-pid-ns": ["--daemonize", "--new-pid-ns"],
    "as-hutch-does": ["--new-pid-ns", "--new-net-ns", "--share-exec-file",
                      "--die-with-parent", os.getpid()],
}

KVM_IS_PUBLIC = os.path.exists("/dev/kvm") and os.stat("/dev/kvm").st_mode & stat.S_IWOTH
NEEDS_PUBLIC_KVM = [] if KVM_IS_PUBLIC else [pytest.mark.lab]


@pytest.fixture(params=["root", "rootless"])
def vmm_jail(request):
    with Jail(VMM, rootless=request.param == "rootless") as jail:
        yield jail


def start_monitor(jail, *flags):
    socket_path = jail.root / "run/firecracker.socket"
    monitor = Monitor(command=jail.command(*flags), socket_path=socket_path, **jail.user)
    jail.enter_context(monitor)
    return monitor, jail.process()


def filter_count(thread):
    return status_number(thread, "Seccomp_filters")


@pytest.mark.parametrize("flags", MODES.values(), ids=MODES)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGQUIT"])
def test_signal_ends_the_monitor_in_every_mode(vmm_jail, flags, name):
    monitor, process = start_monitor(vmm_jail, *flags)
    assert monitor.get("/")["id"] == "vm"

    process.signal(signal.Signals[name])
    assert process.has_ended()


def test_signal_to_pid_1_waits_for_a_handler(any_jail):
    any_jail.start("--new-pid-ns")
    process = any_jail.process()
    process.signal(signal.SIGTERM)
    assert int(process.status("ShdPnd")[0], 16) == 1 << signal.SIGTERM - 1


def test_sigterm_ends_a_monitor_that_has_barely_started(vmm_jail):
    assert vmm_jail.run("--daemonize", "--new-pid-ns").returncode == 0
    process = vmm_jail.process()
    process.signal(signal.SIGTERM)
    assert process.has_ended()


@pytest.mark.kvm
@pytest.mark.smoke
@pytest.mark.parametrize("vmm_jail, flags", [
    ("root", MODES["plain"]),
    pytest.param("rootless", MODES["as-hutch-does"], marks=NEEDS_PUBLIC_KVM),
], indirect=["vmm_jail"], ids=["root", "rootless"])
def test_guest_runs_on_confined_threads_until_sigterm(vmm_jail, flags):
    kernel = shutil.copy(BARE_KERNEL, vmm_jail.directory)
    disk = vmm_jail.make_file(vmm_jail.directory / "disk", "\0" * 4096)
    monitor, process = start_monitor(vmm_jail, *flags, "--ro-bind", f"{kernel}:/kernel",
                                     "--bind", f"{disk}:/disk")
    monitor.put("/machine-config", dict(vcpu_count=2, mem_size_mib=32))
    monitor.put("/drives/d", dict(drive_id="d", path_on_host="/disk", is_root_device=False))
    monitor.put("/boot-source", boot_source("shell") | dict(kernel_image_path="/kernel"))
    monitor.start()
    wait_until(lambda: "shell:" in monitor.console or process.has_ended(0), "the guest")

    inherited = filter_count(os.getpid())
    threads = threads_of(process.pid)
    assert len(threads) > 3
    # The jailer's and one for the thread's role, and for all but the first the one of the set-up.
    assert all(filter_count(it) - inherited == 2 + (it != process.pid) for it in threads)

    process.signal(signal.SIGTERM)
    assert process.has_ended()


def test_monitor_cannot_open_a_host_path(vmm_jail):
    monitor, _ = start_monitor(vmm_jail)
    reply = monitor.request("PUT", "/boot-source", dict(kernel_image_path=BARE_KERNEL))
    assert "No such file" in reply.fault
