"""What E2B does, by its packages/orchestrator/pkg/sandbox/fc/. E2B itself is not run."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.memory import marked_pages
from harness.monitor import DEADLINE_S, KERNEL, Monitor, wait_until
from harness.replay import Host, read_metrics, total
from harness.snapshot import PageServer, read_range

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.x86_64]

MEMORY_MIB = 128
HUGE_PAGES = Path("/proc/sys/vm/nr_hugepages")
GUEST, TAP, PORT = "169.254.0.21", "169.254.0.22", "49983"
BOOT_ARGS = (f"clocksource=kvm-clock console=ttyS0 i8042.noaux i8042.nokbd init=/init "
             f"ip={GUEST}::{TAP}:255.255.255.252:instance:eth0:off:tap0 ipv6.disable=1 loglevel=1 "
             f"panic=1 pci=off quiet random.trust_cpu=on reboot=k rootflags=discard")

# In the place of E2B's agent, which also listens on TCP: there is no vsock.
INIT = f"echo booted; nc -ll -p {PORT} -e /bin/sh -e"
READ_INSTANCE_ID = r"""
request='PUT /latest/api/token HTTP/1.0\r\nX-metadata-token-ttl-seconds: 600\r\n\r\n'
token=$(printf "$request" | nc 169.254.169.254 80 | tail -n 1)
wget -qO- --header "X-metadata-token: $token" http://169.254.169.254/instanceID
"""


class Sandbox(Monitor):
    """Each sees its own disk at one path, and has a TAP of one name."""

    def __init__(self, host, name, disk):
        self.name, self.files = name, host.directory / "fc-vm"
        host.make_netns(name, {"tap0": f"{TAP}/30"})
        socket_path = host.directory / f"{name}.sock"
        script = (f"mount --make-rprivate / && mount -t tmpfs tmpfs {self.files} -o X-mount.mkdir "
                  f"&& ln -s {disk} {self.files}/rootfs.ext4 "
                  f"&& ln -s {KERNEL} {self.files}/vmlinux.bin "
                  f"&& ip netns exec {name} {host.firecracker} --api-sock {socket_path}")
        super().__init__(command=["unshare", "--mount", "--", "bash", "-c", script],
                         socket_path=socket_path)
        host.push(self)
        self.metrics = host.make_fifo(host.directory / f"{name}.metrics", mode=0o666)
        self.put("/metrics", dict(metrics_path=host.directory / f"{name}.metrics"))

    def boot(self):
        self.put("/boot-source", dict(kernel_image_path=self.files / "vmlinux.bin",
                                      boot_args=BOOT_ARGS))
        self.put("/drives/rootfs", dict(drive_id="rootfs", path_on_host=self.files / "rootfs.ext4",
                                        is_root_device=True, io_engine="Sync"))
        self.put("/network-interfaces/eth0", dict(iface_id="eth0", host_dev_name="tap0",
                                                  guest_mac="02:FC:00:00:00:05"))
        self.put("/mmds/config", dict(version="V2", network_interfaces=["eth0"]))
        self.put("/machine-config", dict(vcpu_count=2, mem_size_mib=MEMORY_MIB, smt=True,
                                         track_dirty_pages=False, huge_pages="2M"))
        self.put("/entropy", dict(rate_limiter=dict(
            bandwidth=dict(size=1024, one_time_burst=0, refill_time=100))))
        self.put("/balloon", dict(amount_mib=0, deflate_on_oom=False, free_page_reporting=True))
        self.put("/mmds", dict(instanceID=self.name))
        self.start()
        self.wait_for_console("booted")

    def resume(self, state, server):
        self.put("/snapshot/load", dict(snapshot_path=state, mem_backend=server.backend))
        self.patch("/network-interfaces/eth0", dict(iface_id="eth0", tx_rate_limiter={}))
        self.patch("/drives/rootfs", dict(drive_id="rootfs", rate_limiter={}))
        self.patch("/vm", dict(state="Resumed"))
        self.put("/mmds", dict(instanceID=self.name))

    def pause(self, state, memory):
        self.patch("/vm", dict(state="Paused"))
        self.put("/snapshot/create", dict(snapshot_type="Full", snapshot_path=state))
        pages = self.get("/memory")
        [region] = self.get("/memory/mappings")["mappings"]
        start, size = region["base_host_virt_addr"], region["page_size"]
        with open(memory, "wb") as file:
            file.truncate(region["size"])
            for page in marked_pages(pages["resident"]) - marked_pages(pages["empty"]):
                data = read_range(f"/proc/{self.pid}/mem", start + page * size, size)
                os.pwrite(file.fileno(), data, page * size)

    def run(self, script):
        """Waits for the guest to listen."""
        def attempt():
            assert self.process.poll() is None, self.console
            result = subprocess.run(
                ["ip", "netns", "exec", self.name, "busybox", "nc", "-w", "5", GUEST, PORT],
                text=True, input=f"{script}\nexit\n", capture_output=True, timeout=DEADLINE_S)
            return result.returncode == 0 and result

        return wait_until(attempt, "the guest to listen").stdout

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == -signal.SIGTERM


def test_e2b_builds_a_template_exports_its_memory_and_resumes_it_elsewhere():
    with Host() as host:
        host.callback(HUGE_PAGES.write_text, HUGE_PAGES.read_text())
        HUGE_PAGES.write_text(str(MEMORY_MIB // 2))
        state, memory = host.directory / "snapfile", host.directory / "memfile"
        template_disk = host.make_ext4("template", INIT)

        build = Sandbox(host, "build", template_disk)
        build.boot()
        assert build.run(READ_INSTANCE_ID) == "build"
        assert build.run("grep siblings /proc/cpuinfo").split()[2::3] == ["2", "2"]
        build.run("echo only in RAM >/dev/note")
        build.pause(state, memory)
        build.stop()

        own_disk = Path(shutil.copy(template_disk, host.directory / "own"))
        server = host.enter_context(PageServer(host.directory / "uffd", memory))
        sandbox = Sandbox(host, "sandbox", own_disk)
        sandbox.resume(state, server)
        assert sandbox.run(READ_INSTANCE_ID) == "sandbox"
        assert sandbox.run("tee /saved </dev/note; sync") == "only in RAM\n"
        assert b"only in RAM" in own_disk.read_bytes()
        assert b"only in RAM" not in template_disk.read_bytes()

        sandbox.put("/actions", dict(action_type="FlushMetrics"))
        assert total(read_metrics(sandbox.metrics), "net", "tx_bytes_count") > 0
        sandbox.stop()
