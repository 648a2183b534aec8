"""A client that we did not write: tests/clients/go-sdk, on Firecracker's unmodified Go SDK."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.jail import GID, UID, Jail
from harness.monitor import BUILD, DEADLINE_S, KERNEL, ROOTFS, VMM, wait_until
from harness.tap import tap

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.x86_64]

CLIENT = BUILD / "tests/clients/go-sdk"
CGROUPS = Path("/sys/fs/cgroup")
SECTOR = 512
HOST, GUEST = "10.77.0.1", "10.77.0.2"

# The SDK's own half a second is too short for an emulated host.
TIMEOUTS = {"FIRECRACKER_GO_SDK_INIT_TIMEOUT_SECONDS": str(DEADLINE_S),
            "FIRECRACKER_GO_SDK_REQUEST_TIMEOUT_MILLISECONDS": str(DEADLINE_S * 1000)}


def remove_cgroups(parent):
    """With any monitor that a failure has left in them."""
    if parent.exists():
        (parent / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (parent / "cgroup.events").read_text(), "the monitors")
        for cgroup in [*filter(Path.is_dir, parent.iterdir()), parent]:
            cgroup.rmdir()


def run_client(jail, data):
    flags = {"jailer": jail.jailer, "vmm": jail.program, "base": jail.base, "uid": UID, "gid": GID,
             "kernel": shutil.copy(KERNEL, jail.directory),
             "root": shutil.copy(ROOTFS, jail.directory), "data": data, "tap": "hutch-sdk",
             "host-address": HOST, "guest-address": GUEST, "metadata-address": "169.254.7.7"}
    jail.enter_context(tap(flags["tap"], HOST, owner=UID))
    jail.callback(remove_cgroups, CGROUPS / jail.program.name)
    output = subprocess.check_output([CLIENT, *(f"-{k}={v}" for k, v in flags.items())],
                                     env=os.environ | TIMEOUTS, text=True, timeout=3 * DEADLINE_S)
    return dict(line.split(": ", 1) for line in output.splitlines())


def test_sdk_boots_uses_saves_restores_and_shuts_down_a_jailed_guest():
    with Jail(VMM) as jail:
        data = jail.make_file(jail.directory / "data", "from the host".ljust(8 * SECTOR, "\0"))
        assert run_client(jail, data) == {
            "version": "1.16.1",
            "original state": "Running",
            "original cgroup": "/hutch-vmm/original",
            "original metadata": "original updated",
            "original network": GUEST,
            "original drive": "from the host",
            "original end": "signal: terminated",
            "clone memory": "only in RAM",
            "clone state": "Running",
            "clone cgroup": "/hutch-vmm/clone",
            "clone metadata": "clone updated",
            "clone network": GUEST,
            "clone drive": "original",
            "clone end": "exit status 0",
        }
        assert data.read_text()[2 * SECTOR:].rstrip("\0") == "clone\n"
