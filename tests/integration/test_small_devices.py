"""The serial port, the entropy device and the i8042, under Linux's own drivers."""

import zlib

import pytest

from harness.drives import md5, noise
from harness.linux import Guest
from harness.monitor import wait_until

pytestmark = pytest.mark.linux

EARLY_LINE = "typed before the machine started"


@pytest.fixture(scope="module")
def guest():
    def configure(monitor):
        monitor.put("/entropy", {})
        monitor.write_console(EARLY_LINE + "\n")

    with Guest(configure=configure) as guest:
        guest.early_line = guest.check("head -n 1 /dev/ttyS0")
        guest.check("stty -F /dev/ttyS0 raw -echo crtscts")
        yield guest


def test_serial_input_from_before_the_boot_is_kept(guest):
    assert guest.early_line == EARLY_LINE


def test_serial_output_carries_every_byte_value(guest):
    data = bytes(range(256)) + noise(4096, "output")
    guest.check("cat >/dev/ttyS0", data)
    wait_until(lambda: data in guest.monitor.console_bytes, "the output")


def test_serial_flood_arrives_whole_at_a_reader_that_starts_late(guest):
    """Far more than the port and the guest's line discipline hold between them."""
    data = noise(24 * 1024, "input")
    guest.monitor.write_console(data)
    wait_until(lambda: "RTS" not in guest.check("cat /proc/tty/driver/serial"), "flow control")
    assert guest.check(f"head -c {len(data)} /dev/ttyS0 | md5sum").split()[0] == md5(data)


def test_hwrng_gives_bytes_that_do_not_compress(guest):
    assert guest.check("cat /sys/class/misc/hw_random/rng_current") == "virtio_rng.0"
    data = guest.run("head -c 8192 /dev/hwrng").stdout
    assert len(data) == 8192 and len(zlib.compress(data)) > len(data)


@pytest.mark.x86_64
def test_i8042_is_found_by_probing_and_resets(boot_linux):
    guest = boot_linux(boot_args="acpi=off")
    assert "i8042 KBD port" in guest.check("dmesg")
    with guest.spawn("read go; reboot -f") as session:
        session.close_input()
        assert guest.monitor.wait() == 0
