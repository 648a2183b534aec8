"""What Kata's Go runtime does, by its src/runtime/virtcontainers/fc.go. Kata itself is not run."""

import json
import re
import signal

import pytest

from harness.host import host
from harness.jail import JAILER, Process
from harness.monitor import KERNEL, ROOTFS, Monitor, wait_until
from harness.replay import Agent, Host, read_metrics, total

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.x86_64]

ID = "0123456789abcdef0123456789abcdef"
BOOT_ARGS = ("root=/dev/vda ro rootfstype=squashfs pci=off reboot=k panic=1 iommu=off "
             "net.ifnames=0 random.trust_cpu=on acpi=off 8250.nr_uarts=0 agent.log_vport=1025")
PLACEHOLDERS = [f"drive_{i}" for i in range(8)]
# With these, the root, the placeholders and vsock, a pod has all the 17 devices that it can have.
NETWORKS = range(7)

CONFIG = {
    "boot-source": dict(kernel_image_path="/vmlinux", boot_args=BOOT_ARGS),
    "machine-config": dict(vcpu_count=2, mem_size_mib=128),
    "drives": [dict(drive_id=name, path_on_host=f"/{name}", is_root_device=False,
                    is_read_only=name == "rootfs") for name in ["rootfs", *PLACEHOLDERS]],
    "network-interfaces": [dict(iface_id=f"eth{i}", host_dev_name=f"tap{i}_kata",
                                guest_mac=f"06:00:00:00:00:0{i}",
                                rx_rate_limiter={}, tx_rate_limiter={}) for i in NETWORKS],
    "vsock": dict(vsock_id="root", guest_cid=3, uds_path="/kata.hvsock"),
    "logger": dict(level="Error", log_path="/logs.fifo"),
    "metrics": dict(metrics_path="/metrics.fifo"),
}


class Pod(Host):
    """The jail is a shared mount, into which each file is bound, before the start or after."""

    def __init__(self):
        super().__init__()
        self.base = self.directory / "vc"
        self.root = self.base / "firecracker" / ID / "root"

    def prepare(self):
        (self.root / "run").mkdir(parents=True)
        host("mount", "--bind", "--make-shared", self.root, self.root)
        self.callback(host, "umount", "--lazy", self.root)
        host("mount", "-o", "remount,bind,nosuid,relatime", self.root)

        config = self.directory / "fcConfig.json"
        config.write_text(json.dumps(CONFIG, indent="\t"))
        self.log = self.make_fifo(self.directory / "logs.fifo", mode=0)
        self.metrics = self.make_fifo(self.directory / "metrics.fifo", mode=0)
        for name in "fcConfig.json", "logs.fifo", "metrics.fifo":
            self.bind(self.directory / name, name)
        self.bind(KERNEL, "vmlinux")
        self.bind(ROOTFS, "rootfs")
        for name in PLACEHOLDERS:
            (self.root / name).touch()

    def bind(self, source, name):
        (self.root / name).touch()
        host("mount", "--bind", "--make-slave", source, self.root / name)

    def start(self):
        netns = self.make_netns("kata", {f"tap{i}_kata": f"10.78.{i}.1/24" for i in NETWORKS})
        self.api = self.enter_context(Monitor(
            "--", "--config-file", "/fcConfig.json",
            command=[JAILER, "--id", ID, "--exec-file", self.firecracker, "--uid", 0, "--gid", 0,
                     "--chroot-base-dir", self.base, "--daemonize", "--netns", netns],
            socket_path=self.root / "run/firecracker.socket", wait=False))
        assert self.api.wait() == 0, self.api.console
        self.process = Process(int((self.root / "firecracker.pid").read_text()))
        self.callback(self.process.close)
        wait_until(self.is_running, "the state Running")
        (self.root / "kata.hvsock").chmod(0o640)

    def is_running(self):
        assert not self.process.has_ended(0), f"the monitor ended: {self.log.read()}"
        return self.api.socket_path.exists() and self.api.get("/")["state"] == "Running"

    def swap(self, drive):
        self.api.patch(f"/drives/{drive}", dict(drive_id=drive, path_on_host=f"/{drive}"))


def wait_for_size(guest, device, size):
    wait_until(lambda: guest.check(f"blockdev --getsize64 {device}") == str(size), "the new size")


def test_kata_runs_a_pod_without_acpi_in_a_daemonized_jail():
    with Pod() as pod:
        version = host(pod.firecracker, "--version").split("\n")[0].split(" ")[1]
        assert tuple(map(int, version.removeprefix("v").split("."))) >= (0, 21, 1)
        pod.prepare()
        pod.start()

        threads = [path.read_text() for path in pod.process.proc.glob("task/*/comm")]
        assert sorted(re.findall("fc_vcpu(.*)", "".join(threads))) == [" 0", " 1"]

        guest = Agent(pod.process, pod.root / "kata.hvsock")
        assert guest.check("nproc; test ! -e /sys/firmware/acpi") == "2"
        assert len(guest.check("ls /sys/bus/virtio/drivers/*/virtio* -d").split()) == 17
        guest.check(" && ".join(f"ifconfig eth{i} 10.78.{i}.2 netmask 255.255.255.0 && "
                                f"ping -c 1 -W 60 10.78.{i}.1" for i in NETWORKS))

        disk = pod.make_disk("container", b"a container's disk\n")
        pod.bind(disk, "drive_7")
        pod.swap("drive_7")
        wait_for_size(guest, "/dev/vdi", 512)
        assert guest.check("head -n 1 /dev/vdi") == "a container's disk"
        guest.check("echo written | dd of=/dev/vdi conv=sync,fsync")
        assert disk.read_bytes().startswith(b"written\n")
        host("umount", "--lazy", pod.root / "drive_7")
        pod.swap("drive_7")
        wait_for_size(guest, "/dev/vdi", 0)

        pod.api.put("/actions", {"action_type": "FlushMetrics"})
        assert total(read_metrics(pod.metrics), "block_drive_7", "write_bytes") == 512
        assert not pod.log.read()

        pod.process.signal(signal.SIGTERM)
        assert pod.process.has_ended()
