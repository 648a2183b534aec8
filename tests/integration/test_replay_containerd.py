"""What firecracker-containerd does with no jail, by its runtime/. It is not itself run."""

import base64

import pytest

from harness.jail import Process
from harness.monitor import KERNEL, ROOTFS, Monitor, wait_until
from harness.replay import Agent, Host, read_metrics, total

pytestmark = [pytest.mark.linux, pytest.mark.lab, pytest.mark.x86_64]

AGENT_PORT = 10789
DEFAULT_ARGS = "console=ttyS0 noapic reboot=k panic=1 pci=off nomodules rw"
STUB_MAGIC = bytes([214, 244, 216, 245, 215, 177, 177, 177])
STUBS = {base64.b32encode(name.encode()).decode().rstrip("="): name
         for name in ["ctrstub0", "ctrstub1"]}


def stub_contents(drive_id):
    return STUB_MAGIC + bytes([len(drive_id)]) + drive_id.encode()


def configure(monitor, host):
    """In the Go SDK's order."""
    monitor.get("/machine-config")
    monitor.put("/logger", dict(log_path="fc-logs.fifo", level="Info", show_level=True,
                                show_log_origin=False))
    monitor.put("/metrics", dict(metrics_path="fc-metrics.fifo"))
    monitor.put("/machine-config", dict(vcpu_count=1, mem_size_mib=128, smt=False))
    monitor.get("/machine-config")
    monitor.put("/boot-source", dict(
        kernel_image_path=KERNEL, boot_args=f"{DEFAULT_ARGS} loglevel=2 -- --port {AGENT_PORT}"))
    monitor.put("/drives/root_drive", dict(drive_id="root_drive", path_on_host=ROOTFS,
                                           is_root_device=True, is_read_only=True))
    for drive_id, name in STUBS.items():
        monitor.put(f"/drives/{drive_id}", dict(
            drive_id=drive_id, path_on_host=host.make_disk(name, stub_contents(drive_id)),
            is_root_device=False, is_read_only=False))
    # It never sets the CID.
    monitor.put("/vsock", dict(vsock_id="agent_api", guest_cid=0, uds_path="firecracker.vsock"))


def find_stub(guest, drive_id):
    """The device that holds this drive's marker, if any does."""
    return next((device for device in ["/dev/vdb", "/dev/vdc"]
                 if guest.run(["dd", f"if={device}", "iflag=direct", "count=1"]).stdout
                 .startswith(stub_contents(drive_id))), None)


def test_containerd_boots_with_noapic_and_swaps_a_stub_for_a_container():
    with Host() as host:
        log = host.make_fifo(host.directory / "fc-logs.fifo", mode=0o700)
        metrics = host.make_fifo(host.directory / "fc-metrics.fifo", mode=0o700)
        monitor = host.enter_context(Monitor(
            command=[host.firecracker, "--api-sock", "firecracker.sock"], cwd=host.directory,
            socket_path=host.directory / "firecracker.sock"))
        process = Process(monitor.pid)
        host.callback(process.close)
        configure(monitor, host)
        monitor.start()
        guest = Agent(process, host.directory / "firecracker.vsock", AGENT_PORT)

        drive_id, stub = list(STUBS.items())[1]
        device = find_stub(guest, drive_id)
        assert device == "/dev/vdc"
        image = host.make_ext4("container", "echo in the container")
        monitor.patch(f"/drives/{drive_id}", dict(drive_id=drive_id, path_on_host=image))
        wait_until(lambda: guest.run(f"mkdir -p /c && mount -t ext4 {device} /c").status == 0,
                   "the container's root to mount")
        assert guest.check("chroot /c /init && umount /c/proc /c") == "in the container"
        monitor.patch(f"/drives/{drive_id}", dict(drive_id=drive_id, path_on_host=stub))
        assert find_stub(guest, drive_id) == device

        monitor.put("/actions", {"action_type": "FlushMetrics"})
        assert total(read_metrics(metrics), f"block_{drive_id}", "update_count") == 2

        with guest.spawn("read go; reboot") as session:
            session.close_input()
            assert monitor.wait() == 0
        assert b"exit_code=0" in log.read()
