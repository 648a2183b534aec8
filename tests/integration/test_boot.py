"""Linux, by each way in. Every boot also ends in a different way, as boots are slow."""

import calendar
import gzip
import hashlib
import random
import re
import shutil
import struct
import subprocess
import time

import pytest

from harness.arch import ARCH, MIB
from harness.monitor import BUILD, KERNEL

BZIMAGE = BUILD / "guest/bzImage"
DEBIAN = BUILD / "guest/debian"

COMPLAINT = re.compile(r".*(ACPI (BIOS )?(Error|Warning)|Firmware (Bug|Warn)|BIOS bug).*")

# In the zero page. Linux makes its own when it is entered by PVH, and signs it differently.
LOADER_ID_OFFSET = 0x210
LOADER_ID = 0xFF
LOADER_ID_PVH = 0xB0


def make_initrd(tree):
    """Packs a directory, with busybox added."""
    (tree / "bin").mkdir()
    shutil.copy(shutil.which("busybox"), tree / "bin")
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    return subprocess.check_output(["cpio", "-o", "-H", "newc", "--quiet"], cwd=tree,
                                   input=names.encode())


def loader_id(guest):
    return guest.run("cat /sys/kernel/boot_params/data").stdout[LOADER_ID_OFFSET]


def assert_machine_is_whole(guest, vcpus):
    assert guest.check("nproc") == str(vcpus)
    assert not COMPLAINT.search(guest.check("dmesg"))
    guest.check("echo console-works >/dev/ttyS0")
    guest.monitor.wait_for_console("console-works")
    line = {"aarch64": "GICv3 +32 Edge", "x86_64": "IO-APIC +4-edge"}[ARCH]
    assert re.search(f"{line} +ttyS0", guest.check("cat /proc/interrupts"))


def assert_ends_cleanly(guest, command, last_words):
    # It waits, or the guest could be gone before the agent has said that the command started.
    with guest.spawn(f"read go; {command} -f") as session:
        session.close_input()
        assert guest.monitor.wait() == 0
    assert last_words in guest.monitor.console


@pytest.mark.linux
@pytest.mark.x86_64
def test_vmlinux_boots_by_pvh_and_powers_off(boot_linux):
    guest = boot_linux(vcpus=2, boot_args="-- one  two")
    assert loader_id(guest) == LOADER_ID_PVH
    assert guest.check("cat /proc/cmdline").endswith(":6 -- one  two")
    assert_machine_is_whole(guest, vcpus=2)
    assert_ends_cleanly(guest, "poweroff", "Power down")


@pytest.mark.linux
@pytest.mark.x86_64
def test_vmlinux_without_its_note_boots_by_the_64_bit_entry_and_reboots_by_acpi(boot_linux,
                                                                                tmp_path):
    note, image = struct.pack("<III4s", 4, 8, 18, b"Xen"), KERNEL.read_bytes()
    assert image.count(note) == 1
    (tmp_path / "vmlinux").write_bytes(image.replace(note, note[:-4] + b"No\0\0"))
    guest = boot_linux(kernel=tmp_path / "vmlinux", boot_args="reboot=acpi")
    assert loader_id(guest) == LOADER_ID
    assert "LNRO0005" in guest.check("ls /sys/bus/platform/devices")
    assert_machine_is_whole(guest, vcpus=1)
    assert_ends_cleanly(guest, "reboot", "Restarting system")


@pytest.mark.linux
@pytest.mark.x86_64
def test_bzimage_without_acpi_finds_its_cpus_by_the_mp_table_and_reboots(boot_linux):
    guest = boot_linux(kernel=BZIMAGE, vcpus=2, boot_args="acpi=off")
    assert "MPTABLE: OEM ID: HUTCH" in guest.check("dmesg")
    assert_machine_is_whole(guest, vcpus=2)
    assert_ends_cleanly(guest, "reboot", "Restarting system")


@pytest.mark.linux
@pytest.mark.aarch64
@pytest.mark.smoke
def test_image_finds_its_machine_in_the_device_tree_and_powers_off(boot_linux):
    start = int(time.time())
    guest = boot_linux(vcpus=2, boot_args="-- one  two")
    assert guest.check("cat /proc/cmdline").endswith(" -- one  two")
    assert_machine_is_whole(guest, vcpus=2)
    shown = time.strptime(guest.check("hwclock -u").removesuffix("  0.000000 seconds"))
    assert start <= calendar.timegm(shown) <= time.time()
    assert "crng init done" in guest.check("dmesg | grep -F '0.000000]'")
    assert ".vmgenid" in guest.check("ls /sys/bus/platform/drivers/vmgenid")
    assert_ends_cleanly(guest, "poweroff", "Power down")


DEBIAN_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /sys /proc
mount -t sysfs sys /sys; mount -t proc proc /proc; mount -t devtmpfs dev /dev
for module in $(cat /guest.modules); do insmod /modules/$module; done
dmesg | grep -e ACPI -e Firmware -e BIOS
echo "cpus: $(nproc)"
cd /sys/bus/platform/devices # named by ACPI or by the device tree
echo "devices:" $(cat LNRO0005:*/virtio*/device *.virtio/virtio*/device 2>/dev/null)
echo "disk: $(sha256sum </dev/vda)"
echo "entropy: $(head -c 64 /dev/hwrng | wc -c)"
stty sane # waits for the output to drain
reboot -f
"""


@pytest.mark.linux
def test_debians_kernel_finds_its_cpus_and_devices_and_reboots(monitor):
    tree, initrd, disk = (monitor.directory / name for name in ("tree", "initrd", "disk"))
    (tree / "modules").mkdir(parents=True)
    (tree / "dev").mkdir()
    shutil.copy(DEBIAN / "guest.modules", tree)
    for module in (DEBIAN / "guest.modules").read_text().split():
        shutil.copy(DEBIAN / "modules" / module, tree / "modules")
    (tree / "init").write_text(DEBIAN_INIT)
    (tree / "init").chmod(0o755)
    initrd.write_bytes(gzip.compress(make_initrd(tree), 1))
    disk.write_bytes(random.Random(1).randbytes(MIB))

    monitor.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 256})
    monitor.put("/boot-source", {"kernel_image_path": DEBIAN / "vmlinuz", "initrd_path": initrd,
                                 "boot_args": "console=ttyS0 quiet panic=-1"})
    monitor.put("/drives/disk", {"drive_id": "disk", "path_on_host": disk, "is_root_device": False})
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    monitor.put("/entropy", {})
    monitor.start()

    assert monitor.wait() == 0
    for line in ("cpus: 2", "devices: 0x0002 0x0013 0x0004", "entropy: 64", "Restarting system",
                 f"disk: {hashlib.sha256(disk.read_bytes()).hexdigest()}"):
        assert line in monitor.console
    assert not COMPLAINT.search(monitor.console)


@pytest.mark.kvm
@pytest.mark.parametrize("kernel", [
    pytest.param(KERNEL, marks=pytest.mark.x86_64),  # our Image does not say how long it is
    pytest.param(BZIMAGE, marks=pytest.mark.x86_64),
    DEBIAN / "vmlinuz",
], ids=lambda it: it.name)
def test_real_kernel_is_refused_when_cut_or_short_of_memory_or_given_a_foreign_initrd(monitor,
                                                                                      kernel):
    def fault(memory_mib=256, **source):
        monitor.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": memory_mib})
        monitor.put("/boot-source", {"kernel_image_path": kernel} | source)
        return monitor.request("PUT", "/actions", {"action_type": "InstanceStart"}).fault

    cut = monitor.directory / "cut"
    cut.write_bytes(kernel.read_bytes()[:-65536])
    assert "truncated" in fault(kernel_image_path=cut)
    assert "too large" in fault(memory_mib=24)
    assert "it is text" in fault(initrd_path=__file__)
