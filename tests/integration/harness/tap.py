"""TAPs, for tests that are marked `lab`."""

import contextlib
import subprocess


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextlib.contextmanager
def tap(name, address, mtu=1500, owner=0):
    ip(f"tuntap add {name} mode tap user {owner}")
    try:
        ip(f"address add {address}/24 dev {name}")
        ip(f"link set {name} mtu {mtu} up")
        yield
    finally:
        ip(f"link delete {name}")
