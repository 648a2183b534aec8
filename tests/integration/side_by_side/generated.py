"""
Sequences that are made by rule: each field with each of many values, and seeded walks through the
whole API. What both monitors made of them is in generated.txt.
"""

import random

from side_by_side.steps import (
    BACKEND, BALLOON, BOOT, BOOT_WITH_DRIVER, BUCKET, DEVICES, FILES, MACHINE, PAUSE, REFUSED,
    RESUME, SAVE, SNAPSHOT, SOURCE, START, VSOCK, Step, action, config, drive, get, interface, load,
    patch, put, request, serve)

WALKS = 150
OMITTED = object()

LIMITER = dict(bandwidth=BUCKET, ops=BUCKET)
CPU = dict(
    kvm_capabilities=["7"],
    cpuid_modifiers=[dict(leaf="0x1", subleaf="0x0", flags=0,
                          modifiers=[dict(register="ecx", bitmap="0bx0")])],
    msr_modifiers=[dict(addr="0x10a", bitmap="0bx0")])

# The steps that prepare for it, and a request that has every field.
EXAMPLES = [
    ([], "PUT", "/machine-config", MACHINE | dict(
        smt=False, track_dirty_pages=True, huge_pages="None", cpu_template="None")),
    ([], "PATCH", "/machine-config", MACHINE | dict(
        smt=False, track_dirty_pages=True, huge_pages="None", cpu_template="None")),
    ([], "PUT", "/boot-source", SOURCE | dict(initrd_path="disk")),
    ([], "PUT", "/cpu-config", CPU),
    ([], "PUT", "/drives/a", dict(
        drive_id="a", path_on_host="disk", is_root_device=True, is_read_only=True, partuuid="0-1",
        cache_type="Writeback", io_engine="Sync", rate_limiter=LIMITER, socket=None)),
    ([], "PUT", "/network-interfaces/a", dict(
        iface_id="a", host_dev_name="tapa", guest_mac="06:00:00:00:00:01", mtu=1500,
        rx_rate_limiter=dict(ops=BUCKET), tx_rate_limiter={})),
    ([], "PUT", "/vsock", dict(guest_cid=3, uds_path="vsock", vsock_id="a")),
    ([], "PUT", "/entropy", dict(rate_limiter=dict(bandwidth=BUCKET))),
    ([], "PUT", "/balloon", BALLOON),
    ([], "PUT", "/serial", dict(serial_out_path="out", rate_limiter=BUCKET)),
    ([], "PUT", "/logger", dict(
        log_path="log", level="Info", show_level=True, show_log_origin=True, module="a")),
    ([], "PUT", "/metrics", dict(metrics_path="metrics")),
    ([interface()], "PUT", "/mmds/config", dict(
        network_interfaces=["a"], version="V2", ipv4_address="169.254.1.1", imds_compat=True)),
    (BOOT, "PUT", "/actions", dict(action_type="FlushMetrics")),
    (BOOT, "PATCH", "/vm", dict(state="Paused")),
    ([drive(), *BOOT], "PATCH", "/drives/a", dict(
        drive_id="a", path_on_host="disk2", rate_limiter=dict(ops=BUCKET))),
    ([interface(), *BOOT], "PATCH", "/network-interfaces/a", dict(
        iface_id="a", rx_rate_limiter=dict(bandwidth=BUCKET), tx_rate_limiter={})),
    (BOOT_WITH_DRIVER, "PATCH", "/balloon", dict(amount_mib=1)),
    (BOOT_WITH_DRIVER, "PATCH", "/balloon/statistics", dict(stats_polling_interval_s=2)),
    (BOOT_WITH_DRIVER, "PATCH", "/balloon/hinting/start", dict(acknowledge_on_stop=True)),
    (BOOT_WITH_DRIVER, "PATCH", "/balloon/hinting/stop", {}),
    ([*BOOT, PAUSE], "PUT", "/snapshot/create", FILES | dict(snapshot_type="Diff")),
    ([interface(), VSOCK, *SNAPSHOT], "PUT", "/snapshot/load", BACKEND | dict(
        mem_file_path=None, track_dirty_pages=True, enable_diff_snapshots=False, resume_vm=True,
        clock_realtime=False, vsock_override=dict(uds_path="vsock"),
        network_overrides=[dict(iface_id="a", host_dev_name="tapb")])),
]

ONCE_A_PROCESS = ["/metrics", "/snapshot/load"]

OF_EACH_TYPE = [OMITTED, None, True, 1, 1.0, "1", [], {}]
MORE = {
    bool: [False, "true"],
    int: [-1, 0, 2, 3, 32, 33, 67, 68, 255, 256, 65535, 65536, 2**32 - 1, 2**32, 2**63 - 1, 2**64],
    str: ["", "directory", "missing/file", "é", "a b", "x" * 16],
}

# By the field's name, the values that differences.py is about.
LEFT_OUT = {
    "": [[]],
    "mem_size_mib": [2**32 - 1, 2**32, 2**63 - 1],
    "refill_time": [2**63 - 1],
    "partuuid": ["", "a b"],
    "serial_out_path": ["", "directory", "missing/file"],
    "mem_file_path": [OMITTED, None],
    **dict.fromkeys(["kernel_image_path", "initrd_path", "path_on_host"], ["directory"]),
    **dict.fromkeys(["host_dev_name", "uds_path"], [""]),
    **dict.fromkeys(["track_dirty_pages", "enable_diff_snapshots", "resume_vm", "clock_realtime",
                     "network_overrides"], [None]),
}


def sorted_config(body):
    """Once it has started, Firecracker reports devices in an order that changes from run to run."""
    body["drives"].sort(key=lambda drive: drive["drive_id"])
    body["network-interfaces"].sort(key=lambda interface: interface["iface_id"])
    if body["mmds-config"]:
        body["mmds-config"]["network_interfaces"].sort()
    return body


SORTED_CONFIG = request("GET", "/vm/config", part=sorted_config)


def with_config(step):
    """The outcome of a request that succeeds includes what has come of it."""
    def act(stage):
        outcome = step.act(stage)
        return outcome if outcome == REFUSED else [outcome, SORTED_CONFIG.act(stage)]

    return Step(step.text, act)


def variants(value, field=""):
    """Yields a place in the value, and a copy that has something else there."""
    others = OF_EACH_TYPE + MORE.get(type(value), [])
    if isinstance(value, str):
        others = [*others, value.swapcase()]
    if isinstance(value, dict):
        others = [*others, value | dict(unknown=1)]
    yield from (("", other) for other in others if other not in LEFT_OUT.get(field, []))
    if isinstance(value, list):
        for place, item in variants(value[0], "element"):
            yield place, [] if item is OMITTED else [item]
    if isinstance(value, dict):
        for name in value:
            for place, member in variants(value[name], name):
                changed = value | {name: member}
                yield f".{name}{place}", {k: v for k, v in changed.items() if v is not OMITTED}


def sweeps():
    sequences = {}
    for setup, method, path, example in EXAMPLES:
        for place, body in variants(example):
            steps = sequences.setdefault(f"{method}{path}{place}", list(setup))
            step = request(method, path, None if body is OMITTED else body)
            steps += [serve()] * (path in ONCE_A_PROCESS) + [with_config(step)]
    return sequences


def moves(pick):
    """The requests that a walk chooses among, with their values chosen by `pick`."""
    def some(**fields):
        return {name: pick(*values) for name, values in fields.items() if pick(True, False)}

    def bucket():
        return dict(size=pick(0, 1, 1 << 30), refill_time=pick(0, 100, 1000)) | some(
            one_time_burst=[None, 0, 5])

    def limiter():
        return [None, some(bandwidth=[None, bucket()], ops=[None, bucket()])]

    def document(depth=2):
        leaves = [None, "text", 1, True, [None]]
        return some(**{key: leaves + ([document(depth - 1)] * 5 if depth else []) for key in "ab"})

    id = pick("a", "a", "b", "c")
    machine = dict(vcpu_count=[0, 1, 2, 3], mem_size_mib=[0, 32, 33, 64], smt=[False, True],
                   track_dirty_pages=[False, True], cpu_template=[None, "None"])
    before = [
        put("/machine-config", MACHINE | some(**machine)),
        patch("/machine-config", some(**machine)),
        put("/boot-source", SOURCE | some(initrd_path=[None, "disk", "missing"])),
        drive(pick("a", "b"), **some(
            is_root_device=[True], path_on_host=["disk2", "empty", "missing"],
            is_read_only=[None, False, True], cache_type=["Unsafe", "Writeback"],
            partuuid=[None, "0-1"], rate_limiter=limiter())),
        interface(id, **some(guest_mac=["06:00:00:00:00:01", "06:00:00:00:00:0A", "06"],
                             mtu=[None, 68, 9000], rx_rate_limiter=limiter(),
                             tx_rate_limiter=limiter())),
        put("/vsock", guest_cid=pick(3, 4), uds_path="vsock", **some(vsock_id=["a"])),
        put("/entropy", some(rate_limiter=limiter())),
        put("/balloon", BALLOON | some(amount_mib=[1, 33, 129], stats_polling_interval_s=[0],
                                       free_page_hinting=[False], deflate_on_oom=[False])),
        put("/mmds/config", network_interfaces=pick([], [id], ["b", "a"]), **some(
            version=["V1", "V2"], imds_compat=[True], ipv4_address=["169.254.1.0", "10.0.0.1"])),
        put("/metrics", metrics_path=pick("metrics", "missing/file")),
        put("/cpu-config"),
    ]
    after = [
        PAUSE, RESUME, SAVE, action("FlushMetrics"), load(),
        patch(f"/drives/{id}", drive_id=id, **some(
            path_on_host=["disk2", "empty", "missing"], rate_limiter=limiter())),
        patch(f"/network-interfaces/{id}", iface_id=id, **some(
            rx_rate_limiter=limiter(), tx_rate_limiter=limiter())),
        patch("/balloon", amount_mib=pick(0, 8, 129)),
        patch("/balloon/statistics", stats_polling_interval_s=pick(0, 1, 5)),
        patch(f"/balloon/hinting/{pick('start', 'stop')}"),
        get(pick("/balloon/statistics", "/balloon/hinting/status")),
    ]
    always = [put("/mmds", document()), patch("/mmds", document()), SORTED_CONFIG,
              get(pick("/", "/machine-config", "/balloon", "/mmds"))]
    return before, after, always


def walk(seed):
    """Most of its requests suit the phase that they are sent in."""
    chance = random.Random(seed)

    def pick(*values):
        # Of the module's functions, only random() is promised to give the same in every version.
        return values[int(chance.random() * len(values))]

    def ten_moves(is_booted):
        before, after, always = moves(pick)
        usual, other = (after, before) if is_booted else (before, after)
        return [pick(*usual * 6, *other, *always * 4) for _ in range(10)]

    steps = [*pick([], [], DEVICES), put("/boot-source", SOURCE)]
    steps += [*ten_moves(is_booted=False), *ten_moves(is_booted=False), config(), get("/mmds")]
    if seed % 2:
        steps += [START, *ten_moves(is_booted=True), *ten_moves(is_booted=True), SORTED_CONFIG]
    if seed % 6 == 1:
        steps += [PAUSE, SAVE, serve(), load(resume_vm=pick(False, True))]
        steps += [*ten_moves(is_booted=True), SORTED_CONFIG]
    return steps


SEQUENCES = sweeps() | {f"walk-{seed}": walk(seed) for seed in range(WALKS)}
