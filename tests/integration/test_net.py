"""virtio-net, with Linux's driver. The TAPs are in the lab, which has no other network."""

import contextlib
import itertools
import socket
from pathlib import Path

import pytest

from harness import peer
from harness.linux import Guest
from harness.monitor import DEADLINE_S, wait_until
from harness.tap import ip, tap

pytestmark = [pytest.mark.linux, pytest.mark.lab]

TAP, JUMBO_TAP = "hutch-test0", "hutch-test1"
MAC = "06:00:c0:00:02:02"

# The host's address and the guest's, from the ranges that are set aside for examples.
IPV4 = ("192.0.2.1", "192.0.2.2")
IPV6 = ("2001:db8::1", "2001:db8::2")
JUMBO = ("198.51.100.1", "198.51.100.2")

PORTS = itertools.count(5000)
ETHERNET_FRAME_MAX = 1514
ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


@pytest.fixture(scope="module")
def guest():
    interfaces = [dict(iface_id="plain", host_dev_name=TAP, guest_mac=MAC),
                  dict(iface_id="jumbo", host_dev_name=JUMBO_TAP, mtu=9000)]
    with tap(TAP, IPV4[0], 1500), tap(JUMBO_TAP, JUMBO[0], 9000):
        ip(f"address add {IPV6[0]}/64 dev {TAP} nodad")
        with Guest(interfaces=interfaces) as guest:
            peer.install(guest)
            guest.check(f"""set -e
                # TCP sizes its segments by its speed, and each frame costs the lab milliseconds.
                echo 32 >/proc/sys/net/ipv4/tcp_min_tso_segs
                echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
                ip address add {IPV4[1]}/24 dev eth0; ip link set eth0 up
                ip address add {IPV6[1]}/64 dev eth0
                ip address add {JUMBO[1]}/24 dev eth1; ip link set eth1 up""")
            yield guest


def dropped_by_the_tap():
    return int(Path(f"/sys/class/net/{TAP}/statistics/tx_dropped").read_text())


def senders_of_large_frames(capture):
    senders = set()
    with contextlib.suppress(BlockingIOError):
        while len(senders) < 2:
            frame, (_, _, kind, *_) = capture.recvfrom(ETHERNET_FRAME_MAX + 1, socket.MSG_DONTWAIT)
            if len(frame) > ETHERNET_FRAME_MAX:
                senders.add("host" if kind == socket.PACKET_OUTGOING else "guest")
    return senders


def exchange_with_listening_guest(guest, address):
    port = next(PORTS)
    with peer.listen(guest, f"{address} {port} </tmp/data | md5sum") as session:
        with socket.create_connection((address, port), DEADLINE_S) as stream:
            peer.exchange(stream, session)


def test_guest_gets_its_mac_and_mtu(guest):
    assert guest.check("cat /sys/class/net/eth0/address") == MAC
    assert guest.check("cat /sys/class/net/eth[01]/mtu").split() == ["1500", "9000"]


@pytest.mark.parametrize("addresses", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_tcp_crosses_both_ways_in_segments_larger_than_the_mtu(guest, addresses):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as capture:
        capture.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        capture.bind((TAP, ETH_P_ALL))
        exchange_with_listening_guest(guest, addresses[1])
        assert senders_of_large_frames(capture) == {"host", "guest"}


def test_guest_dials_the_host_through_its_second_interface(guest):
    with socket.create_server((JUMBO[0], 0)) as listener:
        port = listener.getsockname()[1]
        with peer.dial(guest, f"{JUMBO[0]} {port} </tmp/data | md5sum") as session:
            with peer.accept(listener) as stream:
                peer.exchange(stream, session)


def test_traffic_resumes_after_a_flood_while_the_guests_link_was_down(guest):
    def flood_overflows_the_tap():
        for _ in range(500):
            flood.sendto(bytes(1000), ("192.0.2.255", 9))
        return dropped_by_the_tap() > dropped

    dropped = dropped_by_the_tap()
    guest.check("ip link set eth0 down")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as flood:
        flood.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        wait_until(flood_overflows_the_tap, "the TAP's queue to fill")
    guest.check(f"ip link set eth0 up; ip address add {IPV6[1]}/64 dev eth0")
    exchange_with_listening_guest(guest, IPV4[1])
