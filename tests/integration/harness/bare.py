"""The freestanding guest of tests/bare, which runs on any KVM and boots in a millisecond."""

import contextlib
import struct

import pytest

from harness.arch import ARCH, address_of
from harness.monitor import BUILD, Monitor, wait_until

# The same guest, by the name that it gives to the way it was entered.
KERNELS = {
    "aarch64": {"linux": BUILD / "tests/bare/bare.Image"},
    "x86_64": {"pvh": BUILD / "tests/bare/bare-pvh.elf", "linux": BUILD / "tests/bare/bare.elf"},
}[ARCH]
USUAL_ENTRY, BARE_KERNEL = next(iter(KERNELS.items()))

# The guest leaves RAM from here up alone.
SCRATCH = address_of(16 << 20)


def boot_source(script, entry=USUAL_ENTRY):
    """The body of PUT /boot-source for a guest that runs the commands in `script` and resets."""
    return {"kernel_image_path": str(KERNELS[entry]), "boot_args": f'bare="{script}"'}


def pattern(length, seed):
    """What the guest's command `fill` writes."""
    words = [(seed + i) * 0x9E3779B97F4A7C15 % 2**64 for i in range(length // 8)]
    return struct.pack(f"<{len(words)}Q", *words)


class BareGuest(Monitor):
    """A monitor, to be configured and then booted into a guest that takes commands."""

    def boot(self, entry=USUAL_ENTRY, **source):
        """Keywords are fields of the boot source. Other `boot_args` must hold bare="shell"."""
        self.put("/boot-source", boot_source("shell", entry) | source)
        self.start()
        self.wait_for_console("shell:\n")
        return self

    def send(self, command, *numbers):
        """Starts a command, and returns a function that waits for the text of its answer."""
        start = len(self.console_bytes)
        self.write_console(" ".join([command, *map(str, numbers)]) + "\n")

        def has_answered():
            is_running = self._reader.is_alive()
            answer = self.console_bytes[start:].decode().partition(f"{command}:")[2]
            assert "\n" in answer or is_running, f"exit code {self.wait()}:\n{self.console}"
            return "\n" in answer and [answer.partition("\n")[0].removeprefix(" ")]

        return lambda: wait_until(has_answered, f"an answer to {command}")[0]

    def run(self, command, *numbers):
        """Runs a command, and returns the numbers in its answer."""
        return [int(word, 0) for word in self.send(command, *numbers)().split()]

    def crc(self, address, length):
        """zlib's CRC-32 of a range of guest memory."""
        return self.run("crc", address, length)[0]


@pytest.fixture
def spawn_bare():
    """Makes BareGuests, not yet booted, that are killed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **keywords: stack.enter_context(BareGuest(*args, **keywords))


@pytest.fixture
def bare(spawn_bare):
    return spawn_bare()
