"""A hutch-vmm process, driven over its REST socket as an orchestrator would drive it."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HUTCH_BUILD", CHECKOUT / "build"))
VMM = BUILD / "hutch-vmm"
KERNEL = BUILD / "guest/vmlinux"
ROOTFS = BUILD / "guest/rootfs.img"

# It has the packages of tools/requirements.txt. A test that runs it is marked `host`.
VENV_PYTHON = BUILD / "venv/bin/python"

# Only hutch-lab makes this directory. A variable would be too easy to set on a real host.
IN_LAB = Path("/.lab").is_dir()

# Generous enough for a busy lab on a slow host. A test that passes never waits this long.
DEADLINE_S = 400 if IN_LAB else 120

LOG_LINE = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9} \[[^]\n]+\] .*\n")


def wait_until(condition, what, timeout=DEADLINE_S):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body.decode())

    @property
    def fault(self):
        """The message of a reply that must be a refusal."""
        assert self.status == 400, f"expected 400, got {self.status} {self.body!r}"
        return self.json["fault_message"]


class Connection:
    """One connection to the API. It sends any bytes, and reads replies one by one."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.reader = self.socket.makefile("rb")
        try:
            self.socket.connect(str(path))
        except OSError:
            self.close()
            raise
        self.socket.settimeout(DEADLINE_S)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def reply(self):
        line = self.reader.readline()
        assert line.startswith(b"HTTP/1.1 "), f"expected a reply, got {line!r}"
        headers = http.client.parse_headers(self.reader)
        body = self.reader.read(int(headers.get("Content-Length", 0)))
        return Reply(int(line.split()[1]), headers, body)

    def request(self, method, path, body=None):
        """A body of bytes is sent as it is, and any other as JSON."""
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body, default=os.fspath).encode()
        head = f"{method} {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        self.send(head.encode(errors="surrogateescape") + body)
        return self.reply()


class Monitor:
    """
    Runs `hutch-vmm --api-sock SOCKET ARGS...` in a temporary `directory`, whose name is short
    enough for sockets, and waits for the API unless `wait` is false or ARGS has --no-api.

    `prefix` is a command to run it under, such as unshare or strace. `command` replaces all from
    there to ARGS, as for the jailer; `socket_path` then says where the socket appears. Other
    keywords go to Popen.

    A log line can land in the middle of a line of the guest's, so what comes out on stdout and
    stderr is sorted into `log` and `console_bytes`. `console` is the second and then the first.
    """

    def __init__(self, *args, prefix=(), command=None, socket_path=None, wait=True, **popen):
        self.directory = Path(tempfile.mkdtemp(prefix="hutch-", dir="/tmp"))
        self.socket_path = Path(socket_path or self.directory / "api.sock")
        has_api = "--no-api" not in args
        if command is None:
            command = [VMM, "--api-sock", self.socket_path] if has_api else [VMM]
        defaults = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                        cwd=self.directory, start_new_session=True)
        self.console_bytes = bytearray()
        self.log = ""
        self._reader = threading.Thread(target=self._read_console, daemon=True)
        self.process = None
        try:
            self.process = subprocess.Popen([*map(str, [*prefix, *command, *args])], bufsize=0,
                                            **defaults | popen)
            self._reader.start()
            if wait and has_api:
                self.wait_for_api()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if self.process:
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            # pytest shows this if the test has failed.
            print(self.console[-8000:])
            if self.process.stdin:
                self.process.stdin.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    @property
    def pid(self):
        return self.process.pid

    def wait(self, timeout=DEADLINE_S):
        """Waits for the process to end, and returns its exit code, or minus the signal."""
        code = self.process.wait(timeout)
        self._reader.join(timeout)
        return code

    def wait_for_api(self):
        def is_visible():
            # A jailer that detaches exits with 0 before the monitor is up.
            code = self.process.poll()
            assert not code, f"exit code {self.wait()} before the API was up:\n{self.console}"
            return self.socket_path.exists()

        wait_until(is_visible, self.socket_path)

    def connect(self):
        return Connection(self.socket_path)

    def request(self, method, path, body=None):
        """Returns the Reply, whatever its status."""
        with self.connect() as connection:
            return connection.request(method, path, body)

    def _succeed(self, status, method, path, body=None):
        reply = self.request(method, path, body)
        assert reply.status == status, f"{method} {path}: {reply.status} {reply.body!r}"
        return reply

    def get(self, path):
        return self._succeed(200, "GET", path).json

    def put(self, path, body):
        return self._succeed(204, "PUT", path, body)

    def patch(self, path, body):
        return self._succeed(204, "PATCH", path, body)

    def start(self):
        self.put("/actions", {"action_type": "InstanceStart"})

    def _read_console(self):
        if self.process.stdout:
            with self.process.stdout as stream:
                # A log line is one write, so a read that empties the pipe never cuts one.
                while data := stream.read(65536):
                    self.log += b"".join(LOG_LINE.findall(data)).decode(errors="replace")
                    self.console_bytes += LOG_LINE.sub(b"", data)

    @property
    def console(self):
        return bytes(self.console_bytes).decode(errors="replace") + self.log

    def wait_for_console(self, text, timeout=DEADLINE_S):
        """Waits until the text has appeared, and returns the whole console."""
        def has_appeared():
            is_open = self._reader.is_alive()
            found = text in self.console
            assert found or is_open, f"exit code {self.wait()} before {text!r} appeared"
            return found

        wait_until(has_appeared, f"{text!r} on the console", timeout)
        return self.console

    def write_console(self, data):
        data = data.encode() if isinstance(data, str) else data
        while data:
            data = data[self.process.stdin.write(data):]


@pytest.fixture
def spawn_monitor():
    """Makes Monitors that are killed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **keywords: stack.enter_context(Monitor(*args, **keywords))


@pytest.fixture
def monitor(spawn_monitor):
    return spawn_monitor()
