"""Samples of booting Linux, with the default root on a virtio drive."""

import os
from pathlib import Path

from bench.monitors import LINUX, ROOTFS, Machine, Monitor
from bench.stopwatch import connect, request, time_of

MEMORY_MIB = 256
ROOT = "root=/dev/vda ro rootfstype=squashfs"

# One that is built from Firecracker's published configuration.
PEER_KERNEL = os.environ.get("FIRECRACKER_KERNEL", "")


def spawn_to_init(monitor: Monitor, directory: Path, kernel: Path = LINUX) -> float:
    """Init is echo, and its argument comes from a word that the kernel does not know."""
    machine = Machine(
        kernel, "console=ttyS0 loglevel=1 reboot=t panic=-1 i8042.nokbd i8042.noaux "
        f"swiotlb=noforce cryptomgr.notests {ROOT} init=/bin/echo in-init", MEMORY_MIB, ROOTFS)
    return time_of(monitor.command(machine, directory), "expect in-init")


def instance_start_to_init(monitor: Monitor, directory: Path) -> float:
    """As Firecracker specifies it: 128 MiB, no console, and an init that writes the boot timer."""
    path = directory / "api.sock"
    arguments = ("reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd "
                 f"swiotlb=noforce cryptomgr.notests {ROOT} init=/sbin/hutch-init -- --boot-timer")
    return time_of(
        [monitor.program, "--api-sock", str(path), "--boot-timer"], connect(path),
        request("PUT", "/machine-config", vcpu_count=1, mem_size_mib=128),
        request("PUT", "/boot-source", kernel_image_path=LINUX, boot_args=arguments),
        request("PUT", "/drives/root", drive_id="root", path_on_host=ROOTFS, is_root_device=False,
                is_read_only=True),
        "zero", request("PUT", "/actions", action_type="InstanceStart"), "expect Guest-boot-time")
