"""
Usage: page_server.py SOCKET MEMORY_FILE [--pages N] [--hang-up]

Serves a memory file by Firecracker's Uffd handshake. It prints "listening", and then the handshake.
"""

import argparse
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
UFFDIO_COPY = 0xC028AA03
MESSAGE_SIZE = 32


def faults(uffd):
    while select.select([uffd], [], []):
        try:
            event, address = struct.unpack_from("<B15xQ", os.read(uffd, MESSAGE_SIZE))
        except BlockingIOError:
            continue
        if event == EVENT_PAGEFAULT:
            yield address


def serve(uffd, regions, memory, address):
    region = next(r for r in regions if 0 <= address - r["base_host_virt_addr"] < r["size"])
    size = region["page_size"]
    address -= address % size
    offset = region["offset"] + address - region["base_host_virt_addr"]
    page = ctypes.create_string_buffer(os.pread(memory, size, offset), size)
    try:
        copy = struct.pack("<5Q", address, ctypes.addressof(page), size, 0, 0)
        fcntl.ioctl(uffd, UFFDIO_COPY, copy)
    except OSError as error:
        assert error.errno == errno.EEXIST


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("socket")
    parser.add_argument("memory")
    parser.add_argument("--pages", type=int, help="exit when this many are served")
    parser.add_argument("--hang-up", action="store_true", help="close the socket, and go on")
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
    for address in itertools.islice(faults(uffd), options.pages):
        serve(uffd, json.loads(handshake), memory, address)


if __name__ == "__main__":
    main()
