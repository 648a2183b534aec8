"""Where the two monitors differ, as docs/firecracker.md lists it, and a sequence can show it."""

import contextlib
import os
import signal

from side_by_side.process import runs_file, script, total
from side_by_side.steps import (
    BOOT, BOOT_WITH_DRIVER, BUCKET, DEPRECATED, DONE, EXIT_CODE, FILES, PAUSE, REFUSED, RESUME,
    SAVE, SNAPSHOT, SOURCE, START, VSOCK, Step, action, config, drive, exists, guest, interface,
    launch, listed, load, patch, put, refused, request, serve)

ABORTED = -signal.SIGABRT


def only_hutch_takes(step):
    return step.differs(hutch=DONE, firecracker=REFUSED)


def only_firecracker_takes(step, reply=DONE):
    return step.differs(hutch=REFUSED, firecracker=reply)


def on_file(text, name, act):
    return Step(f"{text}: {name}", lambda stage: act(stage.directory / name))


def link(name, other):
    return on_file(f"link as {other}", name, lambda path: os.link(path, path.with_name(other)))


def links(name):
    return on_file("the number of links", name, lambda path: path.stat().st_nlink)


def is_sparse(name):
    return on_file("whether it is sparse", name,
                   lambda path: path.stat().st_blocks * 512 < path.stat().st_size)


def raw(data, part):
    def act(stage):
        stage.connect().send(data)
        return part(stage.connect().reply())

    return Step(f"send {data!r}", act)


def eleventh_connection(stage):
    stage.request("GET", "/", None)
    connections = [stage.enter_context(stage.monitor.connect()) for _ in range(10)]
    # Firecracker replies and closes without waiting for the request.
    with contextlib.suppress(BrokenPipeError):
        connections[-1].send(b"GET / HTTP/1.1\r\n\r\n")
    return connections[-1].reply().status


def flush_until_fifo_is_full(stage):
    return [action("FlushMetrics").act(stage) for _ in range(50)][-1]


SEQUENCES = {
    "what hutch lacks": [*map(only_firecracker_takes, [
        put("/pmem/a", id="a", path_on_host="disk"), put("/hotplug/memory", total_size_mib=128)]),
        only_firecracker_takes(patch("/machine-config", cpu_template="T2"), DEPRECATED)],
    "what hutch adds": [
        request("GET", "/version", part=sorted).differs(
            hutch=["firecracker_version", "hutch_version"], firecracker=["firecracker_version"]),
        only_hutch_takes(drive(layers=["top"])),
        only_hutch_takes(patch("/machine-config", huge_pages="Transparent")),
        serve(), *BOOT, PAUSE, only_hutch_takes(put("/snapshot/create", snapshot_path="state"))],

    "broken HTTP": [raw(b"GET /\r\n\r\n", lambda reply: b"fault_message" in reply.body).differs(
        hutch=True, firecracker=False)],
    "a chunked body": [
        raw(b"PUT /mmds HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
            lambda reply: reply.status).differs(hutch=204, firecracker=400)],
    "an 11th connection": [
        Step("its first reply", eleventh_connection).differs(hutch=200, firecracker=503)],

    "ids that only one takes": [only_hutch_takes(drive("a-b")), only_hutch_takes(drive("€")),
                                only_firecracker_takes(drive("x" * 128))],
    "integers": [
        only_firecracker_takes(drive(rate_limiter=dict(ops=BUCKET | dict(size=2**63)))),
        put("/mmds", a=2**63 - 1), only_firecracker_takes(put("/mmds", a=2**63))],
    "strings": [*map(only_firecracker_takes, [
        put("/logger", module="x" * 128), put("/logger", module="a\0b"), drive(partuuid="a b"),
        drive(partuuid="x" * 64), interface(host_dev_name=""), interface(host_dev_name="tap%d"),
        put("/vsock", guest_cid=3, uds_path="")]),
        drive(partuuid=""), listed("drives", "partuuid").differs(hutch=[None], firecracker=[""])],
    "an array for an object, and an object for a name": [*map(only_firecracker_takes, [
        put("/vsock", [None, 3, "vsock"]), drive(cache_type=dict(Unsafe=None))])],
    "a path below the balloon's": [
        *BOOT_WITH_DRIVER, only_firecracker_takes(patch("/balloon/x", amount_mib=0))],
    "null in a load": [*SNAPSHOT, only_hutch_takes(load(resume_vm=None, network_overrides=None))],
    "what cannot work is refused at once": [*map(only_firecracker_takes, [
        patch("/machine-config", mem_size_mib=2**32),
        drive(path_on_host="directory", is_read_only=True),
        put("/boot-source", kernel_image_path="directory"),
        put("/serial", serial_out_path="missing/file")])],
    "an open quote in the boot arguments": [
        drive(), put("/boot-source", SOURCE | dict(boot_args='bare="shell" "')),
        only_firecracker_takes(START)],
    "an 18th device": [
        *(drive(f"d{i}") for i in range(17)), only_firecracker_takes(drive()), *BOOT[:-1],
        only_hutch_takes(START)],
    "a drive on a character device": [only_firecracker_takes(drive(path_on_host="/dev/null"))],
    "the serial port's file is opened at once": [
        put("/serial", serial_out_path="out"),
        exists("out").differs(hutch=True, firecracker=False)],
    "a replacement that is refused": [
        interface(), refused(interface(mtu=67)),
        listed("network-interfaces", "iface_id").differs(hutch=["a"], firecracker=[]),
        VSOCK, refused(put("/vsock", guest_cid=3, uds_path="missing/file")),
        exists("vsock").differs(hutch=True, firecracker=False)],
    "a number out of range before a load": [
        *SNAPSHOT, refused(patch("/machine-config", vcpu_count=0)), only_hutch_takes(load())],
    "a third drive that becomes the root": [
        *map(drive, "abc"), drive("c", is_root_device=True),
        listed("drives", "drive_id").differs(hutch=list("cab"), firecracker=list("cba"))],
    "a template of None": [
        put("/cpu-config", kvm_capabilities=["9999"]), *BOOT[:-1], refused(START),
        patch("/machine-config", cpu_template="None").gives(DEPRECATED),
        only_firecracker_takes(START)],
    "a refill_time that overflows": [
        put("/entropy", rate_limiter=dict(ops=BUCKET | dict(refill_time=2**62))),
        config("entropy", "rate_limiter").differs(firecracker=None, hutch=dict(
            bandwidth=None, ops=BUCKET | dict(refill_time=2**62)))],
    "a read beyond a drive's end": [
        drive(), *BOOT,
        guest("blk-read", 0, 8, 16 << 20, 512).differs(hutch=[1], firecracker=[255])],

    "saving over a snapshot": [
        *BOOT, PAUSE, SAVE, link("memory", "old"), SAVE,
        links("memory").differs(hutch=1, firecracker=2)],
    "a sparse memory file": [
        *SNAPSHOT, is_sparse("memory").differs(hutch=True, firecracker=False)],
    "one file for the state and the memory": [
        *BOOT, PAUSE,
        only_firecracker_takes(put("/snapshot/create", FILES | dict(mem_file_path="state")))],
    "the memory of another snapshot": [
        *BOOT, PAUSE, SAVE, RESUME, guest("crc", 0, 0).gives([0]), PAUSE,
        put("/snapshot/create", FILES | dict(snapshot_path="later")), serve(),
        only_firecracker_takes(load())],

    "a full FIFO for the metrics": [
        on_file("make a FIFO", "out", os.mkfifo), put("/metrics", metrics_path="out"), *BOOT,
        only_hutch_takes(Step("FlushMetrics, many times", flush_until_fifo_is_full))],
    "what counts as a failed request": [
        serve("--metrics-path", "out"), refused(drive(path_on_host="missing")), *BOOT,
        action("FlushMetrics"),
        total("put_api_requests", "drive_fails").differs(hutch=1, firecracker=0)],

    "a value after =": [launch("--level=Loud"), EXIT_CODE.differs(hutch=152, firecracker=153)],
    **{flags: [serve(*flags.split()), EXIT_CODE.differs(hutch=code, firecracker=ABORTED)]
       for flags, code in {"--id a_b": 153, "--mmds-size-limit x": 153, "--config-file missing": 1,
                           "--metadata missing": 1, "--metadata disk": 1}.items()},
    # Firecracker goes on to fail on the socket.
    **{flags: [launch("--api-sock", "disk", *flags.split()),
               EXIT_CODE.differs(hutch=153, firecracker=1)]
       for flags in ["--id é", "--enable-pci", "-- word"]},
    "config files that only hutch takes": [step for content in (
        b"\xef\xbb\xbf" + b'{"drives": [], "boot-source": {"kernel_image_path": "kernel"}}',
        script("reset") | {"network-interfaces": None},
    ) for step in (*runs_file(content), EXIT_CODE.differs(hutch=0, firecracker=1))],
    "the config file's serial": [
        *runs_file(script("reset") | dict(serial=dict(serial_out_path="out"))), EXIT_CODE.gives(0),
        exists("out").differs(hutch=True, firecracker=False)],
}
