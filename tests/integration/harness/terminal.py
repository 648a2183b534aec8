"""A terminal to run an interactive command on."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

from harness.monitor import DEADLINE_S


class Terminal:
    """A pseudo-terminal, as the person at it sees it."""

    def __init__(self, rows=24, columns=80):
        self.master, self.slave = pty.openpty()
        self.screen = b""
        self.process = None
        self.resize(rows, columns)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process:
            self.process.kill()
            self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def start(self, *argv, **popen):
        streams = dict(stdin=self.slave, stdout=self.slave, stderr=self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], **streams | popen)
        return self.process

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys)

    def wait_for(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], DEADLINE_S)[0], f"{self.screen!r}"
            self.screen += os.read(self.master, 65536)
