"""
Usage: page_server.py SOCKET MEMORY_FILE [--pages N] [--hang-up] [--protect]

Serves a memory file by Firecracker's Uffd handshake. It prints "listening", and then the handshake.
"""

import argparse
import contextlib
import ctypes
import errno
import fcntl
import itertools
import json
import os
import select
import socket
import struct

EVENT_PAGEFAULT = 0x12
EVENT_REMOVE = 0x15
UFFDIO_COPY = 0xC028AA03
UFFDIO_COPY_MODE_WP = 2
MESSAGE_SIZE = 32


class Server:
    def __init__(self, uffd, regions, memory, mode):
        self.uffd, self.regions, self.memory, self.mode = uffd, regions, memory, mode
        self.waiting = []
        self.removed = []

    def read_events(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                message = os.read(self.uffd, MESSAGE_SIZE)
                event, first, second = struct.unpack_from("<B7xQQ", message)
                if event == EVENT_PAGEFAULT:
                    self.waiting.append(second)
                elif event == EVENT_REMOVE:
                    self.removed.append(range(first, second))

    def install(self, address):
        """False if the kernel wants an event to be read first."""
        region = next(r for r in self.regions
                      if 0 <= address - r["base_host_virt_addr"] < r["size"])
        size = region["page_size"]
        address -= address % size
        offset = region["offset"] + address - region["base_host_virt_addr"]
        is_removed = any(address in removed for removed in self.removed)
        data = b"" if is_removed else os.pread(self.memory, size, offset)
        page = ctypes.create_string_buffer(data, size)
        try:
            copy = struct.pack("<5Q", address, ctypes.addressof(page), size, self.mode, 0)
            fcntl.ioctl(self.uffd, UFFDIO_COPY, copy)
        except OSError as error:
            assert error.errno in (errno.EEXIST, errno.EAGAIN)
            return error.errno == errno.EEXIST
        return True

    def serve_one_page(self):
        while not (self.waiting and self.install(self.waiting[0])):
            if not self.waiting:
                select.select([self.uffd], [], [])
            self.read_events()
        self.waiting.pop(0)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("socket")
    parser.add_argument("memory")
    parser.add_argument("--pages", type=int, help="exit when this many are served")
    parser.add_argument("--hang-up", action="store_true", help="close the socket, and go on")
    parser.add_argument("--protect", action="store_true", help="write-protect pages, as E2B does")
    options = parser.parse_args()

    memory = os.open(options.memory, os.O_RDONLY)
    os.umask(0)
    listener = socket.create_server(options.socket, family=socket.AF_UNIX)
    print("listening", flush=True)
    stream = listener.accept()[0]
    handshake, [uffd], _, _ = socket.recv_fds(stream, 1024, 2)
    print(handshake.decode(), flush=True)
    if options.hang_up:
        stream.close()
    server = Server(uffd, json.loads(handshake), memory, options.protect * UFFDIO_COPY_MODE_WP)
    for _ in itertools.islice(itertools.count(), options.pages):
        server.serve_one_page()


if __name__ == "__main__":
    main()
