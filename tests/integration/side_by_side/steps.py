"""The words that sequences are written in."""

import json
from dataclasses import dataclass, replace
from typing import Callable

DONE, REFUSED, TOO_LARGE = "204", "400", "413"
DEPRECATED = "204+Deprecation"


@dataclass(frozen=True)
class Step:
    """`act` takes a Stage, and returns an outcome that can be written as JSON."""

    text: str
    act: Callable
    of_hutch: object = None
    of_firecracker: object = None

    def gives(self, outcome):
        return replace(self, of_hutch=outcome, of_firecracker=outcome)

    def differs(self, *, hutch, firecracker):
        return replace(self, of_hutch=hutch, of_firecracker=firecracker)


def request(method, path, body=None, part=lambda body: body):
    """Its outcome is the status, or for a 200 what `part` makes of the body."""
    def act(stage):
        reply = stage.request(method, path, body)
        if reply.status == 200:
            return part(reply.json)
        is_deprecated = reply.status == 204 and "Deprecation" in reply.headers
        return DEPRECATED if is_deprecated else str(reply.status)

    text = "" if body is None else repr(body) if isinstance(body, bytes) else json.dumps(body)
    return Step(f"{method} {path} {text[:400]}".strip(), act).gives(DONE)


def get(path, *keys):
    """Of the part of the body that the keys lead to."""
    def part(body):
        for key in keys:
            body = body[key]
        return body

    return replace(request("GET", path, part=part), text=f"GET {path} {list(keys) or ''}".strip())


def config(*keys):
    return get("/vm/config", *keys)


def listed(section, field):
    """One field of each drive or interface, in their order."""
    return request("GET", "/vm/config", part=lambda body: [d[field] for d in body[section]])


def put(path, body=None, /, **fields):
    return request("PUT", path, fields if body is None else body)


def patch(path, body=None, /, **fields):
    return request("PATCH", path, fields if body is None else body)


def refused(step):
    return step.gives(REFUSED)


def launch(*flags):
    """Ends the monitor, if there is one, and starts another with just these flags."""
    return Step(f"launch {' '.join(flags)}", lambda stage: stage.launch(*flags))


def serve(*flags):
    return launch("--api-sock", "api", *flags)


def write(name, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()

    def act(stage):
        (stage.directory / name).write_bytes(data)

    return Step(f"write {name}: {data[:400]!r}", act)


def exists(name):
    return Step(f"whether {name} exists", lambda stage: (stage.directory / name).exists())


def guest(command, *numbers):
    """Gives the numbers of its answer, which most commands have none of."""
    return Step(f"the guest's {command} {numbers}",
                lambda stage: stage.guest().run(command, *numbers)).gives([])


# Minus the signal, for a process that one has killed.
EXIT_CODE = Step("the exit code", lambda stage: stage.monitor.wait())

MACHINE = dict(vcpu_count=1, mem_size_mib=32)
SOURCE = dict(kernel_image_path="kernel", boot_args='bare="shell"')
BALLOON = dict(amount_mib=0, deflate_on_oom=True, stats_polling_interval_s=1,
               free_page_hinting=True, free_page_reporting=True)
BUCKET = dict(size=1000, one_time_burst=10, refill_time=100)
FILES = dict(snapshot_path="state", mem_file_path="memory")
BACKEND = dict(snapshot_path="state", mem_backend=dict(backend_type="File", backend_path="memory"))


def drive(id="a", **fields):
    usual = dict(drive_id=id, path_on_host="disk", is_root_device=False)
    return put(f"/drives/{id}", usual | fields)


def interface(id="a", **fields):
    return put(f"/network-interfaces/{id}", dict(iface_id=id, host_dev_name=f"tap{id}") | fields)


def action(name):
    return put("/actions", action_type=name)


def load(**fields):
    return put("/snapshot/load", BACKEND | fields)


START = action("InstanceStart")
PAUSE, RESUME = patch("/vm", state="Paused"), patch("/vm", state="Resumed")
VSOCK = put("/vsock", guest_cid=3, uds_path="vsock")
MMDS = put("/mmds/config", network_interfaces=["a"], version="V2")
SAVE = put("/snapshot/create", FILES)

BOOT = [put("/machine-config", MACHINE), put("/boot-source", SOURCE), START]
DEVICES = [drive(), interface(), MMDS, VSOCK, put("/entropy"), put("/balloon", BALLOON)]
BOOT_WITH_DRIVER = [*DEVICES, *BOOT, guest("balloon").gives([0, 0])]
# Ends in a new monitor.
SNAPSHOT = [*BOOT, PAUSE, SAVE, serve()]
