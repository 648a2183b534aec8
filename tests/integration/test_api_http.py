"""The API as an HTTP server: what it does with clients that are unusual, broken or stalled."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.monitor import Monitor, wait_until
from harness.proc import descriptor_count

CONNECTIONS_MAX = 256
GET = b"GET /version HTTP/1.1\r\n\r\n"
BODY = b'{"vcpu_count": 2, "mem_size_mib": 64}'
PUT = b"PUT /machine-config HTTP/1.1\r\n"
PUT_HEAD = PUT + b"Content-Length: %d\r\n\r\n" % len(BODY)


@pytest.fixture(scope="module")
def shared():
    """For requests that must change nothing, and leave the process running."""
    with Monitor() as monitor:
        before = monitor.get("/vm/config")
        yield monitor
        assert monitor.get("/vm/config") == before


def fill_without_reading(connection):
    """Sends requests until the monitor, whose replies have nowhere to go, takes no more."""
    connection.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(1000):
            connection.socket.send(GET * 1000)


def test_replies_are_firecrackers_byte_for_byte(monitor):
    common = b"Server: Firecracker API\r\nConnection: keep-alive\r\n"
    fault = b'{"fault_message":"Invalid request method and/or path: GET foo."}'
    with monitor.connect() as connection:
        connection.send(PUT_HEAD + BODY + b"GET /foo HTTP/1.1\r\n\r\n")
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.reader.read() == (
            b"HTTP/1.1 204 \r\n" + common + b"\r\nHTTP/1.1 400 \r\n" + common
            + b"Content-Type: application/json\r\nContent-Length: 64\r\n\r\n" + fault)


@pytest.mark.parametrize("data, cause", [
    (b"\x16\x03\x01\x02\x00", "control character"),
    (b"hello\r\n\r\n", "request line"),
    (b"GET / HTTP/1.1\n\n", "CRLF"),
    (b"GET / HTTP/\xff\xfe\r\n\r\n", "HTTP/\ufffd\ufffd"),
    (b"GET /" + b"a" * 2000 + b" HTTP/1.1\r\n\r\n", "longer than 1024"),
    (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 5000, "longer than 8192"),
    (b'GET / HTTP/1.1\r\n"\\\r\n\r\n', "'\"\\' is not NAME: VALUE"),
    (PUT + b"Content-Length: -1\r\n\r\n", "Content-Length"),
    (PUT + b"Content-Length: 99999999999999999999999\r\n\r\n", "limit of 51200"),
    (PUT + b"Content-Length: 4000000\r\n\r\n" + b" " * 4000000, "limit of 51200"),
    (PUT + b"Transfer-Encoding: chunked\r\n\r\n" + b"1\r\n \r\n" * 51201, "limit of 51200"),
    (PUT + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", "both"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_broken_http_is_refused_and_ends_only_its_connection(shared, data, cause):
    with shared.connect() as bystander, shared.connect() as connection:
        connection.send(data + PUT_HEAD + BODY)
        reply = connection.reply()
        assert cause in reply.fault
        assert reply.headers["Connection"] == "close" and connection.reader.read() == b""
        assert bystander.request("GET", "/").status == 200


@pytest.mark.parametrize("method, path, body, message", [
    ("GET", "/versions", None, "Invalid request method and/or path: GET versions."),
    ("GET", "/vm", None, "Invalid request method and/or path: GET vm."),
    ("GET", "/version?a=b", None, "Invalid request method and/or path: GET version?a=b."),
    ("POST", "/actions", {}, "Invalid request method and/or path: POST actions."),
    ("get", "/", None, "Invalid request method and/or path: get ."),
    ("GET", "/\udcff\udcc3", None, "Invalid request method and/or path: GET \ufffd\ufffd."),
    ("GET", "/", {}, "GET request cannot have a body."),
    ("PUT", "/machine-config", None, "Empty PUT request."),
    ("PATCH", "/machine-config", None, "Empty PATCH request."),
    ("PATCH", "/machine-config", {}, "Empty PATCH request."),
    ("PATCH", "/machine-config", {"smt": None}, "Empty PATCH request."),
], ids=ascii)
def test_request_that_means_nothing_is_refused_and_keeps_its_connection(
        shared, method, path, body, message):
    with shared.connect() as connection:
        assert connection.request(method, path, body).fault == message
        assert connection.request("GET", "/").status == 200


@pytest.mark.parametrize(
    "path", ["//version", "/version/", "/version/surplus", "http://localhost/version"])
def test_paths_are_read_as_loosely_as_firecracker_reads_them(shared, path):
    assert shared.get(path) == shared.get("/version")


@pytest.mark.parametrize("data", [
    b"GET / HTTP/1.0\r\n\r\n", b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"])
def test_connection_is_closed_when_the_client_asks(shared, data):
    with shared.connect() as connection:
        connection.send(data + GET)
        assert connection.reply().status == 200
        assert connection.reader.read() == b""


def test_pipelined_requests_are_answered_in_order(shared):
    with shared.connect() as connection:
        connection.send(b"".join(b"GET /%d HTTP/1.1\r\n\r\n" % i for i in range(2000)))
        connection.socket.shutdown(socket.SHUT_WR)
        for i in range(2000):
            assert connection.reply().fault.endswith(f"GET {i}.")
        assert connection.reader.read() == b""


def test_request_may_come_a_byte_at_a_time_between_other_clients(monitor):
    with monitor.connect() as connection:
        for byte in PUT_HEAD + BODY:
            assert monitor.get("/machine-config")["vcpu_count"] == 1
            connection.send(bytes([byte]))
        assert connection.reply().status == 204
    assert monitor.get("/machine-config")["vcpu_count"] == 2


def test_curl_can_send_chunks_and_wait_to_continue(monitor):
    result = subprocess.run(
        ["curl", "-sS", "--include", "--unix-socket", monitor.socket_path, "--upload-file", "-",
         "-H", "Expect: 100-continue", "--expect100-timeout", "60",
         "http://localhost/machine-config"], input=BODY, stdout=subprocess.PIPE, check=True)
    assert result.stdout.startswith(b"HTTP/1.1 100 ") and b"HTTP/1.1 204 " in result.stdout
    assert monitor.get("/machine-config")["vcpu_count"] == 2


def test_request_cut_short_by_a_half_close_is_refused(shared):
    with shared.connect() as connection:
        connection.send(PUT + b"Content-Length: 100\r\n\r\n" + BODY)
        connection.socket.shutdown(socket.SHUT_WR)
        assert "before the request was complete" in connection.reply().fault


def test_clients_that_vanish_leave_nothing_behind(monitor):
    with monitor.connect() as connection:
        connection.request("GET", "/")
        before = descriptor_count(monitor.pid)
        for data in [b"", b"GET", GET, GET * 1000, PUT_HEAD, b"\0"] * 20:
            with monitor.connect() as vanishing:
                vanishing.send(data)
        monitor.get("/")
        wait_until(lambda: descriptor_count(monitor.pid) == before, "descriptors to be closed")


def test_payload_limit_is_exact_and_can_be_set(spawn_monitor):
    monitor = spawn_monitor("--http-api-max-payload-size", 100000)
    monitor.put("/machine-config", BODY.ljust(100000))
    assert "limit of 100000" in monitor.request("PUT", "/entropy", b"{}".ljust(100001)).fault


def test_stalled_clients_time_out_and_hold_up_nobody(spawn_monitor):
    """One test, since each case takes the whole time limit."""
    monitor, frozen = spawn_monitor(), spawn_monitor()
    with contextlib.ExitStack() as stack:
        # This client is prompt, and it is its monitor that will be held up.
        prompt = stack.enter_context(frozen.connect())
        prompt.send(PUT + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
        assert prompt.reply().status == 100
        frozen.get("/")
        frozen.process.send_signal(signal.SIGSTOP)
        os.waitpid(frozen.pid, os.WUNTRACED)
        prompt.send(BODY)

        deaf, *stalled, idle = (stack.enter_context(monitor.connect()) for _ in range(5))
        fill_without_reading(deaf)
        for connection, data in zip(stalled, [b"GE", PUT, PUT_HEAD + BODY[:-1]]):
            connection.send(data)
        assert idle.request("GET", "/").status == 200
        with_deaf = descriptor_count(monitor.pid)

        for connection in stalled:
            assert "timed out" in connection.reply().fault
            assert connection.reader.read() == b""
            connection.close()
        wait_until(lambda: descriptor_count(monitor.pid) == with_deaf - 4, "the deaf client's end")
        assert idle.request("GET", "/machine-config").json["vcpu_count"] == 1

        frozen.process.send_signal(signal.SIGCONT)
        assert prompt.reply().status == 204


def test_connections_up_to_the_limit_are_served_and_cost_little(monitor):
    def private_kib():
        status = Path(f"/proc/{monitor.pid}/smaps_rollup").read_text()
        return int(status.partition("Anonymous:")[2].split()[0])

    before = private_kib()
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(monitor.connect()) for _ in range(CONNECTIONS_MAX)]
        for connection in connections:
            assert connection.request("PUT", "/machine-config", BODY.ljust(20000)).status == 204
        assert private_kib() - before < CONNECTIONS_MAX

        reply = stack.enter_context(monitor.connect()).reply()
        assert (reply.status, reply.json) == (503, {"fault_message": "Too many open connections"})
        full = descriptor_count(monitor.pid)
        connections[0].close()
        connections[1].close()
        wait_until(lambda: descriptor_count(monitor.pid) <= full - 2, "room for a connection")
        monitor.get("/")


def test_running_out_of_descriptors_only_delays_a_client(spawn_monitor):
    monitor = spawn_monitor(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)))
    with contextlib.ExitStack() as stack:
        *others, last = [stack.enter_context(monitor.connect()) for _ in range(20)]
        last.send(GET)
        monitor.wait_for_console("cannot accept a connection: Too many open files")
        for connection in others:
            connection.close()
        assert last.reply().status == 200
