"""hutch-gateway, with no VM: the test is its keeper and its guest."""

import contextlib
import errno
import os
import random
import select
import socket
import ssl
import struct
from pathlib import Path

import pytest

from harness.egress import (CONNECTED, DENIED, LINK_LOCAL, NEEDS_ROOT, PRIVATE, PRIVATE_V6, PUBLIC,
                            PUBLIC_2, PUBLIC_V6, REFUSED, UNREACHABLE, Gateway, Report, echo,
                            in_background, read_all, read_exactly, request)
from harness.monitor import DEADLINE_S, wait_until
from harness.peer import accept
from harness.proc import status_number, status_of

pytestmark = NEEDS_ROOT

CONNECTIONS_MAX = 500
PIPES_MAX = 4


def get(host):
    return f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def split_hello(name):
    body = client_hello(name)[5:]
    return b"".join(b"\x16\x03\x01" + struct.pack(">H", len(body[at:at + 7])) + body[at:at + 7]
                    for at in range(0, len(body), 7))


def read_until_cut(stream):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while more := stream.recv(1 << 16):
            data += more
    return data


def has_caller(listener):
    return bool(select.select([listener], [], [], 0)[0])


@pytest.fixture
def site(internet, gateway):
    """The listener of a.test, which is allowed, on an address that it shares with b.test."""
    internet.records.update({"a.test": [PUBLIC], "b.test": [PUBLIC]})
    gateway.allow("a.test")
    return internet.listen(PUBLIC, 443)


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_V6])
def test_bytes_pass_both_ways_and_are_reported(internet, gateway, address):
    internet.records["a.test"] = [address]
    port = internet.serve(echo, address)
    data = get("a.test") + random.randbytes(20 << 20)
    gateway.allow(f"a.test:{port}")

    with gateway.connect("A.test.", port) as stream:
        in_background(lambda: (stream.sendall(data), stream.shutdown(socket.SHUT_WR)))
        assert read_all(stream) == data

    assert gateway.next_report() == Report("connected", port, 0, 0, 0, "a.test", address, "")
    assert gateway.next_report() == Report("closed", port, 0, len(data), len(data), "a.test",
                                           address, "a.test")


def test_denied_name_is_never_looked_up_nor_an_allowed_one_under_a_search_domain(
        internet, gateway, site):
    gateway.allow("a.test", "missing")
    for host, port in [("secret.b.test", 443), ("a.test", 22), (PUBLIC, 443)]:
        assert gateway.verdict(host, port) == DENIED
        assert gateway.next_report() == Report("denied host", port, 0, 0, 0, host, "", "")
    assert gateway.verdict("missing", 443) == UNREACHABLE
    assert gateway.next_report().event == "unresolved"
    assert set(internet.questions) == {"missing"} and not has_caller(site)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", PRIVATE, LINK_LOCAL, PRIVATE_V6])
def test_address_that_is_not_public_has_to_be_listed(internet, gateway, address):
    internet.records["a.test"] = [address]
    listener = internet.listen(address, 80)

    gateway.allow("a.test", "0.0.0.0/0", "::/0")
    assert gateway.verdict("a.test", 80) == gateway.verdict(address, 80) == DENIED
    assert gateway.next_report() == Report("denied address", 80, 0, 0, 0, "a.test", address, "")
    assert not has_caller(listener)

    gateway.allow("a.test", address)
    assert gateway.verdict("a.test", 80) == CONNECTED
    accept(listener).close()


def test_address_that_was_checked_is_the_one_connected_to(internet, gateway, site):
    answers = iter([[PRIVATE, PUBLIC_2, PUBLIC]])
    internet.records["a.test"] = lambda family: (
        next(answers, [PRIVATE]) if family == socket.AF_INET else [])
    private = internet.listen(PRIVATE, 443)

    assert gateway.verdict("a.test", 443) == CONNECTED
    assert gateway.next_report().address == PUBLIC
    assert gateway.verdict("a.test", 443) == DENIED
    assert not has_caller(private)


def test_name_with_a_hundred_addresses_is_reached(internet, gateway, site):
    """To sort so many, glibc asks the kernel how much memory there is."""
    unreachable = [f"198.51.100.{number}" for number in range(1, 100)]
    (gateway.directory / "hosts").write_text("".join(f"{it} a.test\n"
                                                     for it in [*unreachable, PUBLIC]))
    assert gateway.verdict("a.test", 443) == CONNECTED
    assert gateway.next_report().address == PUBLIC


def test_hosts_file_comes_before_dns(internet, gateway, site):
    (gateway.directory / "hosts").write_text(f"{PUBLIC_2} a.test\n")
    internet.listen(PUBLIC_2, 443)
    assert gateway.verdict("a.test", 443) == CONNECTED
    assert gateway.next_report().address == PUBLIC_2 and not internet.questions


def test_closed_port_is_told_from_a_denial(gateway, site):
    assert gateway.verdict("a.test", 80) == REFUSED
    assert gateway.next_report()[:3] == ("unreachable", 80, errno.ECONNREFUSED)


def test_name_server_that_does_not_answer_holds_nobody_else_up(internet, gateway, site):
    internet.records["slow.test"] = None
    gateway.allow("*.test")
    with gateway.stream(request("slow.test", 443)) as slow:
        wait_until(lambda: "slow.test" in internet.questions, "the question")
        assert gateway.verdict("a.test", 443) == CONNECTED
        assert not has_caller(slow)

        gateway.allow("a.test")
        internet.records["slow.test"] = [PUBLIC]
        assert read_exactly(slow, 1)[0] == DENIED


@pytest.mark.parametrize("opening", [get, client_hello, split_hello])
def test_first_name_must_be_allowed_too(gateway, site, opening):
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        data = opening("a.test")
        for byte in data:
            stream.sendall(bytes([byte]))
        assert read_exactly(server, len(data)) == data
    assert gateway.next_end()[::7] == ("closed", "a.test")

    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        stream.sendall(opening("b.test"))
        assert read_until_cut(stream) == read_until_cut(server) == b""
    assert gateway.next_end() == Report("denied site", 443, 0, 0, 0, "a.test", PUBLIC, "b.test")


def test_request_that_trickles_in_is_held_from_the_end_of_its_first_line(gateway, site):
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        for byte in b"GET / HTTP/1.1\r":
            stream.sendall(bytes([byte]))
            assert read_exactly(server, 1)[0] == byte
        stream.sendall(b"\nHost: b.test\r\n")
        stream.shutdown(socket.SHUT_WR)
        assert read_until_cut(server) == b""


@pytest.mark.parametrize("event, opening", [
    ("denied hidden", lambda: client_hello(None)),
    ("denied hidden", lambda: b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
    ("denied malformed", lambda: get("a.test\r\nHost: b.test")),
], ids=["no-server-name", "http2", "two-hosts"])
def test_what_cannot_be_looked_into_needs_the_address_listed(gateway, site, event, opening):
    data = opening()
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        stream.sendall(data)
        assert read_until_cut(server) == b""
    assert gateway.next_end().event == event

    gateway.allow("a.test", PUBLIC)
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        stream.sendall(data)
        assert read_exactly(server, len(data)) == data


def test_server_may_speak_first_and_each_direction_ends_by_itself(gateway, site):
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        server.sendall(b"220 ready\r\n")
        server.shutdown(socket.SHUT_WR)
        assert read_all(stream) == b"220 ready\r\n"
        stream.sendall(b"QUIT\r\n")
        stream.shutdown(socket.SHUT_WR)
        assert read_all(server) == b"QUIT\r\n"
        assert gateway.next_end()[:5] == ("closed", 443, 0, 6, 11)


def test_guest_that_leaves_frees_a_connection_to_a_silent_server(gateway, site):
    gateway.connect("a.test", 443).close()
    assert gateway.next_end().event == "closed"


def test_new_list_cuts_just_what_it_no_longer_allows(internet, gateway, site):
    internet.records.update({"c.test": [PRIVATE], "d.test": [PUBLIC]})
    private = internet.listen(PRIVATE, 443)
    gateway.allow("*.test", PRIVATE)
    pairs = []
    for host, name in [("a.test", "a.test"), ("b.test", "a.test"), ("c.test", "c.test"),
                       ("d.test", "b.test")]:
        pairs.append((gateway.connect(host, 443), accept(private if host == "c.test" else site)))
        pairs[-1][0].sendall(get(name))
        read_exactly(pairs[-1][1], len(get(name)))

    gateway.allow("a.test", "c.test", "d.test")

    assert {it.host for it in gateway.reports if it.event == "revoked"} == {
        "b.test", "c.test", "d.test"}
    for stream, server in pairs[1:]:
        assert read_until_cut(stream) == b""
        with pytest.raises(ConnectionResetError):
            server.recv(1)
    pairs[0][1].sendall(b"still here")
    assert read_exactly(pairs[0][0], 10) == b"still here"


@pytest.mark.parametrize("data", [request("a.test", 443, version=2), request("a.test", 0),
                                  request("a" * 256, 443), request("a.test\x1b", 443),
                                  request("", 443), b"\1\0"],
                         ids=["version", "port", "long", "control", "empty", "short"])
def test_bad_request_costs_only_its_own_stream(gateway, site, data):
    with gateway.stream(data) as stream:
        stream.shutdown(socket.SHUT_WR)
        assert read_all(stream) == bytes([UNREACHABLE])
    assert gateway.next_report() == Report("bad request", 0, 0, 0, 0, "", "", "")
    assert gateway.verdict("a.test", 443) == CONNECTED


def test_connections_are_bounded_and_come_back(gateway, site):
    gateway.allow(PUBLIC)
    with contextlib.ExitStack() as stack:
        for _ in range(CONNECTIONS_MAX):
            last = stack.enter_context(gateway.connect(PUBLIC, 443))
            assert gateway.next_report().event == "connected"
        with gateway.stream() as stream:
            assert read_all(stream) == bytes([UNREACHABLE])
        assert gateway.next_report().event == "over limit"
        last.close()
        assert gateway.next_report().event == "closed"
        assert gateway.verdict(PUBLIC, 443) == CONNECTED


def fill(servers):
    """Sends until none of them takes more. Returns what each has sent."""
    sent = {server: bytearray() for server in servers}
    while ready := select.select([], servers, [], 0.2)[1]:
        for server in ready:
            block = random.randbytes(1 << 18)
            sent[server] += block[:server.send(block)]
            assert len(sent[server]) < 100 << 20
    return sent.values()


@pytest.mark.parametrize("count", [1, 3 * PIPES_MAX])
def test_guest_that_does_not_read_stops_the_server_and_loses_nothing(gateway, site, count):
    streams, servers = zip(*[(gateway.connect("a.test", 443), accept(site)) for _ in range(count)])
    before_kib = status_number(gateway.process.pid, "RssAnon")
    sent = fill(servers)
    assert status_number(gateway.process.pid, "RssAnon") - before_kib < 256 * count
    for stream, server, data in zip(streams, servers, sent):
        server.close()
        with stream:
            assert read_all(stream) == data


@pytest.mark.parametrize("ending", ["guest leaves", "list changes"])
def test_bytes_that_were_waiting_for_one_stream_never_reach_another(gateway, site, ending):
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        fill([server])
        stream.close() if ending == "guest leaves" else gateway.allow()
        gateway.next_end()
    gateway.allow("a.test")
    with gateway.connect("a.test", 443) as stream:
        with accept(site) as server:
            server.sendall(b"its own")
        assert read_all(stream) == b"its own"


def test_keeper_that_does_not_read_stops_the_guest_and_loses_no_report(gateway):
    gateway.allow()
    name = ".".join(["x" * 60] * 4)
    for count in range(1, 100_000):
        with gateway.stream(request(name, 80)) as stream:
            if not select.select([stream], [], [], 0.5)[0]:
                break
    assert count < 10_000
    assert all(gateway.next_report().host == name for _ in range(count))


def test_open_connections_are_reported_when_the_keeper_lets_go(gateway, site):
    with gateway.connect("a.test", 443) as stream, accept(site) as server:
        server.sendall(b"12345")
        read_exactly(stream, 5)
        gateway.keeper.shutdown(socket.SHUT_WR)
        assert gateway.next_end()[:5] == ("closed", 443, 0, 0, 5)


def test_gateway_leaves_once_it_is_idle(internet):
    port = internet.serve(echo, PUBLIC)
    with Gateway("--idle=200") as gateway, gateway.stream(request(PUBLIC, port)) as stream:
        gateway.allow(f"{PUBLIC}/32")
        assert read_exactly(stream, 1)[0] == CONNECTED
        assert not select.select([stream], [], [], 0.5)[0]
        stream.close()
        assert gateway.process.wait(DEADLINE_S) == 0


@pytest.mark.parametrize("uid", [0, 61234])
def test_gateway_is_confined_before_it_serves(internet, uid):
    internet.records["a.test"] = [PUBLIC]
    internet.listen(PUBLIC, 80)
    with Gateway(f"--uid={uid}", f"--gid={uid}") as gateway:
        gateway.allow("a.test")
        process, status = Path(f"/proc/{gateway.process.pid}"), status_of(gateway.process.pid)

        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        assert status["Uid"] == [str(uid)] * 4
        assert all(int(status[it][0], 16) == 0 for it in ("CapPrm", "CapEff", "CapBnd"))
        assert [str(it.relative_to(process)) for it in (process / "root").rglob("*")] == [
            "root/etc", "root/etc/hosts"]
        assert os.statvfs(process / "root").f_flag & os.ST_RDONLY
        for kind in ("mnt", "ipc", "uts"):
            assert os.readlink(process / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")
        assert gateway.verdict("a.test", 80) == CONNECTED
