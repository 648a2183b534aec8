"""What flintlock does, by its infrastructure/microvm/firecracker/. flintlock itself is not run."""

import json
import re
import signal
import string
import subprocess

import pytest

from harness.monitor import KERNEL, Monitor, wait_until
from harness.replay import Host, total
from harness.tap import tap

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.x86_64]

ID = "01HZX3J8K5N7P9QRSTVWXY2345"
BOOT_ARGS = ("console=ttyS0 reboot=k panic=1 pci=off i8042.noaux i8042.nomux i8042.nopnp "
             "i8042.dumbkbd ds=nocloud-net;s=http://169.254.169.254/latest/ init=/init loglevel=2")
# With the root and two interfaces, these make 17 devices.
VOLUMES = [f"vd{letter}" for letter in string.ascii_lowercase[1:15]]
EXIT_ON_SIGHUP = 156

# In cloud-init's place. There is no vsock, so the console is the only way out.
INIT = """
ifconfig eth0 169.254.0.1 netmask 255.255.0.0
wget -qO /user-data $(grep -o 'http://[^ ]*' /proc/cmdline)user-data
exec sh -e /user-data
"""
USER_DATA = """
ifconfig eth1 10.79.0.2 netmask 255.255.255.0
ping -c 1 -W 60 10.79.0.1
devmem 0xc0000000 8 123
head -qn 1 /dev/vd[b-z]
echo configured
sleep 1000
"""


def make_config(host):
    def drive(name, path):
        return dict(drive_id=name, path_on_host=str(path), is_root_device=name == "root",
                    is_read_only=False, cache_type="Unsafe")

    volumes = [drive(name, host.make_disk(name, f"this is {name}\n".encode())) for name in VOLUMES]
    return {
        "drives": [drive("root", host.make_ext4("root", INIT)), *volumes],
        "boot-source": dict(kernel_image_path=str(KERNEL), boot_args=BOOT_ARGS),
        "logger": dict(log_path=str(host.directory / "log"), level="Debug", show_level=True,
                       show_log_origin=True),
        "machine-config": dict(vcpu_count=1, mem_size_mib=128, smt=True, track_dirty_pages=False),
        "metrics": dict(metrics_path=str(host.directory / "metrics")),
        "mmds-config": dict(version="V1", network_interfaces=["eth0"]),
        "network-interfaces": [
            dict(iface_id="eth0", host_dev_name="fltap0", guest_mac="AA:FF:00:00:00:01"),
            dict(iface_id="eth1", host_dev_name="fltap1"),
        ],
    }


def test_flintlock_configures_17_devices_by_files_and_deletes_by_sighup():
    with Host() as host, tap("fltap0", "10.79.1.1"), tap("fltap1", "10.79.0.1"):
        config, metadata, log, metrics, stdout = (
            host.directory / name for name in ["config", "metadata", "log", "metrics", "stdout"])
        config.write_text(json.dumps(make_config(host), indent=" "))
        metadata.write_text(json.dumps({"latest": {"user-data": USER_DATA}}))
        log.touch()
        metrics.touch()
        monitor = host.enter_context(Monitor(
            "--id", ID, "--boot-timer", "--no-api", "--config-file", config, "--metadata", metadata,
            command=[host.firecracker], stdin=subprocess.DEVNULL,
            stdout=host.enter_context(stdout.open("a"))))

        def is_configured():
            assert monitor.process.poll() is None, stdout.read_text() + log.read_text()
            return "configured" in stdout.read_text()

        wait_until(is_configured, "the user data to have run")
        assert re.findall(r"this is (\w+)", stdout.read_text()) == VOLUMES
        assert re.search(rf"\[{ID}:.*:INFO:.*\] Guest-boot-time", log.read_text())

        monitor.process.send_signal(signal.SIGHUP)
        assert monitor.wait() == EXIT_ON_SIGHUP
        lines = [json.loads(line) for line in metrics.read_text().splitlines()]
        assert total(lines, "mmds", "connections_created") == 1
