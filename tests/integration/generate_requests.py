"""
Usage: build/venv/bin/python generate_requests.py DOCUMENT [EXAMPLES [SEED]]

Has schemathesis make valid and invalid requests for each operation, and judge the replies of two
monitors: one that is yet to boot, and one whose guest is paused. The requests name files and
interfaces at random, so each monitor is in a jail with a network namespace of its own.
"""

import contextlib
import socket
import sys
import tempfile
from collections import Counter
from pathlib import Path

import hypothesis
import requests
import schemathesis
import urllib3
from schemathesis import GenerationMode, checks

from harness.bare import BARE_KERNEL, BareGuest
from harness.jail import JAILER
from harness.memory import BALLOON
from harness.monitor import DEADLINE_S, VMM

CHECKS = [checks.not_a_server_error, checks.status_code_conformance,
          checks.content_type_conformance, checks.response_schema_conformance]

# A request gets no further than a name that is made up.
REAL_NAMES = dict(drive_id="0", path_on_host="disk", kernel_image_path="/kernel")


class UnixAdapter(requests.adapters.HTTPAdapter):
    """Sends every request to one socket, whatever its URL."""

    def __init__(self, path):
        class Connection(urllib3.connection.HTTPConnection):
            def connect(self):
                self.sock = socket.socket(socket.AF_UNIX)
                self.sock.settimeout(DEADLINE_S)
                self.sock.connect(str(path))

        super().__init__()
        self.pool = urllib3.HTTPConnectionPool("localhost")
        self.pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *arguments, **keywords):
        return self.pool


@contextlib.contextmanager
def jailed_monitor(is_booted):
    """Yields a session with a monitor, which must outlive it."""
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as base:
        root = Path(base, VMM.name, "vm/root")
        command = [JAILER, "--id", "vm", "--exec-file", VMM, "--chroot-base-dir", base,
                   "--rootless", "--new-net-ns", "--share-exec-file",
                   "--ro-bind", f"{BARE_KERNEL}:/kernel"]
        with BareGuest(command=command, socket_path=root / "run/firecracker.socket") as monitor:
            (root / "disk").write_bytes(bytes(512))
            monitor.put("/machine-config", dict(vcpu_count=1, mem_size_mib=32))
            monitor.put("/drives/0", dict(drive_id="0", is_root_device=False, path_on_host="disk"))
            monitor.put("/balloon", BALLOON)
            if is_booted:
                monitor.boot(kernel_image_path="/kernel").run("balloon")
                monitor.patch("/vm", dict(state="Paused"))
            with requests.Session() as session:
                session.trust_env = False
                session.mount("http://", UnixAdapter(monitor.socket_path))
                yield session
            monitor.get("/vm/config")


def modes_for(operation):
    """A request with no body, or whose body is any JSON, cannot be made invalid."""
    can_be_invalid = operation.body and operation.path not in ("/mmds", "/balloon/hinting/stop")
    return GenerationMode if can_be_invalid else [GenerationMode.POSITIVE]


def exercise(operation, mode, sessions, examples, seed, statuses):
    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=examples, database=None, deadline=None,
                         phases=[hypothesis.Phase.generate],
                         suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(operation.as_strategy(mode), hypothesis.strategies.booleans())
    def send(case, uses_real_names):
        if mode == GenerationMode.POSITIVE and isinstance(case.body, dict):
            if uses_real_names:
                case.body |= {name: REAL_NAMES[name] for name in REAL_NAMES if name in case.body}
            # The document cannot say that the path's id must be the body's.
            case.path_parameters = {name: case.body[name] for name in case.path_parameters}
        for session in sessions:
            response = case.call("http://localhost", session)
            case.validate_response(response, checks=CHECKS)
            statuses[response.status_code] += 1

    send()


def main(document, examples=15, seed=1):
    statuses = Counter()
    with jailed_monitor(False) as new, jailed_monitor(True) as booted:
        for result in schemathesis.openapi.from_path(document).get_all_operations():
            operation = result.ok()
            for mode in modes_for(operation):
                exercise(operation, mode, [new, booted], int(examples), int(seed), statuses)
    print("Replies by status:", dict(statuses))
    assert {200, 204, 400} <= set(statuses)


if __name__ == "__main__":
    main(*sys.argv[1:])
