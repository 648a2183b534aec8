"""The guest's side of egress as a process of this host, in front of the real gateway."""

import errno
import random
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.egress import (NEEDS_ROOT, PUBLIC, PUBLIC_V6, Internet, echo, family_of,
                            in_background, in_network, read_all, read_exactly, request)
from harness.monitor import BUILD, DEADLINE_S, wait_until
from harness.peers import Peer
from harness.proc import descriptor_count
from harness.tap import ip

pytestmark = NEEDS_ROOT

ROUTER = "198.19.0.1"


class Guest(Peer):
    def __init__(self, gateway):
        super().__init__()
        self.process = subprocess.Popen(
            ["unshare", "--net", BUILD / "tests/peers/egress", gateway.path],
            stdin=self.socket, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"ready\n"
        with self.inside():
            ip("link set lo up")

    def inside(self):
        return in_network(f"/proc/{self.process.pid}/ns/net")

    def open(self, address, kind=socket.SOCK_STREAM, protocol=0):
        with self.inside():
            result = socket.socket(family_of(address), kind, protocol)
        result.settimeout(DEADLINE_S)
        return result

    def connect(self, address, port):
        stream = self.open(address)
        stream.connect((address, port))
        return stream

    def errno_of(self, address, port):
        with self.open(address) as stream:
            return stream.connect_ex((address, port))

    def look_up(self, name, server=ROUTER):
        labels = b"".join(bytes([len(it)]) + it.encode() for it in name.split("."))
        with self.open(server, socket.SOCK_DGRAM) as client:
            client.connect((server, 53))
            client.send(b"id\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1")
            return socket.inet_ntoa(client.recv(512)[-4:])


@pytest.fixture
def guest(gateway):
    it = Guest(gateway)
    yield it
    assert it.stop()


@pytest.mark.parametrize("host", ["a.test", PUBLIC, PUBLIC_V6])
def test_connection_reaches_the_gateway_under_the_name_that_was_looked_up(
        internet, gateway, guest, host):
    internet.records["a.test"] = [PUBLIC]
    port = internet.serve(echo, PUBLIC_V6 if host == PUBLIC_V6 else PUBLIC)
    data = b"\0" + random.randbytes(20 << 20)
    gateway.allow(f"[{host}]:{port}")

    with guest.connect(guest.look_up(host) if host == "a.test" else host, port) as stream:
        in_background(lambda: (stream.sendall(data), stream.shutdown(socket.SHUT_WR)))
        assert read_all(stream) == data
    assert gateway.next_end()[:6] == ("closed", port, 0, len(data), len(data), host)


def test_connect_itself_fails_and_says_why(internet, gateway, guest):
    gateway.allow(PUBLIC, PUBLIC_V6, "missing.test")
    for address, port, expected in [
            (guest.look_up("denied.test"), 443, errno.EHOSTUNREACH),
            (guest.look_up("missing.test"), 443, errno.EHOSTUNREACH),
            (PUBLIC, 22, errno.EHOSTUNREACH), (PUBLIC_V6, 22, errno.EACCES),
            (PUBLIC, 80, errno.ECONNREFUSED), (PUBLIC_V6, 80, errno.ECONNREFUSED)] * 5:
        assert guest.errno_of(address, port) == expected
    assert set(internet.questions) == {"missing.test"}


def test_connect_fails_when_there_is_no_gateway(gateway, guest):
    gateway.path.unlink()
    assert guest.errno_of(PUBLIC, 80) == errno.EHOSTUNREACH


def test_stream_that_is_lost_before_its_verdict_is_dialled_again(internet, gateway, guest):
    port = internet.serve(echo, PUBLIC)
    gateway.allow(f"{PUBLIC}/32")
    aside = gateway.path.rename(gateway.directory / "aside")
    with (socket.create_server(str(gateway.path), family=socket.AF_UNIX) as stand_in,
          guest.open(PUBLIC) as stream):
        stream.setblocking(False)
        stream.connect_ex((PUBLIC, port))
        with stand_in.accept()[0]:
            aside.rename(gateway.path)
        assert gateway.next_report().event == "connected"


def test_repeated_syn_makes_no_second_connection(internet, gateway, guest):
    port = internet.serve(echo, PUBLIC)
    with guest.open(PUBLIC) as stream:
        stream.setblocking(False)
        stream.connect_ex((PUBLIC, port))
        wait_until(lambda: stream.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 8)[2], "a resend")
        gateway.allow(f"{PUBLIC}/32")
        assert select.select([], [stream], [], DEADLINE_S)[1]
    assert [gateway.next_report().event for _ in range(2)] == ["connected", "closed"]


@pytest.mark.parametrize("server", [PUBLIC, PUBLIC_V6])
def test_any_name_server_is_the_agent_and_other_udp_is_refused(internet, guest, server):
    assert guest.look_up("a.test", server) == guest.look_up("a.test") != guest.look_up("b.test")
    for _ in range(20):
        with guest.open(server, socket.SOCK_DGRAM) as client, pytest.raises(ConnectionRefusedError):
            client.connect((server, 443))
            client.send(b"quic")
            client.recv(1)
    assert not internet.questions


def test_ping_is_refused(guest):
    with guest.open(PUBLIC, socket.SOCK_RAW, socket.IPPROTO_ICMP) as client:
        client.sendto(b"\x08\0\xf7\xff\0\0\0\0", (PUBLIC, 0))
        assert client.recv(512)[20:22] == bytes([3, 13])


def test_many_connections_at_once_leave_nothing_behind(internet, gateway, guest):
    def exchange(number):
        with guest.connect(PUBLIC, port) as stream:
            stream.sendall(b"%8d\n" % number)
            return int(read_exactly(stream, 9))

    port = internet.serve(echo, PUBLIC)
    gateway.allow(f"{PUBLIC}/32")
    exchange(0)
    gateway.next_end()
    before = descriptor_count(guest.process.pid)
    in_background(read_all, gateway.keeper)
    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(exchange, range(500))) == list(range(500))
    wait_until(lambda: descriptor_count(guest.process.pid) <= before,
               "the agent to close its sockets")
    gateway.keeper.shutdown(socket.SHUT_WR)


def test_container_behind_a_bridge_gets_out(internet, gateway, guest):
    """The guest routes and masquerades for it, as a container engine sets that up."""
    internet.records["a.test"] = [PUBLIC]
    port = internet.serve(lambda it: (it.sendall(b"hello"), it.close()), PUBLIC)
    gateway.allow(f"a.test:{port}")
    script = f"""
        ip link add inner type veth peer outer netns {guest.process.pid}
        ip address add 172.17.0.2/16 dev inner; ip link set inner up
        nsenter -n -t {guest.process.pid} sh -ec '
            ip link add bridge0 up type bridge; ip link set outer master bridge0 up
            ip address add 172.17.0.1/16 dev bridge0; echo 1 >/proc/sys/net/ipv4/ip_forward
            nft "add table nat; add chain nat out {{ type nat hook postrouting priority 0; }}"
            nft add rule nat out ip saddr 172.17.0.0/16 masquerade'
        ip route add default via 172.17.0.1
        socat -u TCP4:a.test.:{port} -; socat -u TCP4:b.test.:{port} - 2>&1"""
    result = subprocess.run([*Internet.resolving(guest.path.parent, ROUTER), "unshare", "--net",
                             "sh", "-ec", script], stdout=subprocess.PIPE, timeout=DEADLINE_S)
    assert result.stdout.startswith(b"hello") and b"No route to host" in result.stdout


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "198.19.0.2"])
def test_host_reaches_a_port_on_any_of_the_guests_own_addresses(guest, address):
    with guest.open(address) as listener, socket.socket(socket.AF_UNIX) as stream:
        listener.bind((address, 0))
        listener.listen()
        stream.settimeout(DEADLINE_S)
        stream.connect(str(guest.path))
        stream.sendall(request("", listener.getsockname()[1]) + b"hello")
        stream.shutdown(socket.SHUT_WR)
        echo(listener.accept()[0])
        assert read_all(stream) == b"hello"


@pytest.mark.parametrize("port, version", [(81, 1), (80, 2)])
def test_stream_to_a_closed_port_or_of_another_version_is_closed(guest, port, version):
    with guest.open("127.0.0.1") as listener, socket.socket(socket.AF_UNIX) as stream:
        listener.bind(("127.0.0.1", 80))
        listener.listen()
        stream.settimeout(DEADLINE_S)
        stream.connect(str(guest.path))
        stream.sendall(request("", port, version))
        assert read_all(stream) == b""
