"""Requests on which the two monitors agree. A PUT or a PATCH gives 204 unless it says otherwise."""

from side_by_side.steps import (
    BALLOON, BOOT, BOOT_WITH_DRIVER, BUCKET, DEPRECATED, DEVICES, EXIT_CODE, FILES, MACHINE, MMDS,
    PAUSE, RESUME, SAVE, SNAPSHOT, SOURCE, START, TOO_LARGE, VSOCK, action, config, drive, exists,
    get, guest, interface, listed, load, patch, put, refused, request, serve, write)

DEFAULT_MACHINE = dict(vcpu_count=1, mem_size_mib=128, smt=False, track_dirty_pages=False,
                       huge_pages="None")
OFF = dict(size=0, refill_time=0)
MAC = "06:00:00:00:00:0a"

ONLY_BEFORE = [
    put("/machine-config", MACHINE), patch("/machine-config", smt=True), put("/cpu-config"),
    put("/boot-source", SOURCE), drive("b"), interface("b"), VSOCK, MMDS, put("/entropy"),
    put("/balloon", BALLOON), put("/logger"), put("/metrics", metrics_path="metrics"),
    put("/serial"), START, load()]
ONLY_AFTER = [
    PAUSE, SAVE, RESUME, action("FlushMetrics"), action("SendCtrlAltDel"),
    patch("/drives/a", drive_id="a", path_on_host="disk2"),
    patch("/network-interfaces/a", iface_id="a"), patch("/balloon", amount_mib=0),
    patch("/balloon/statistics", stats_polling_interval_s=2), patch("/balloon/hinting/start"),
    request("PATCH", "/balloon/hinting/stop")]


def state(name):
    return get("/", "state").gives(name)


def mmds_address(address):
    return put("/mmds/config", network_interfaces=["a"], version="V2", ipv4_address=address)


SEQUENCES = {
    "a new monitor": [
        get("/").gives(dict(id="anonymous-instance", state="Not started", vmm_version="1.16.1",
                            app_name="Firecracker")),
        get("/version", "firecracker_version").gives("1.16.1"),
        get("/machine-config").gives(DEFAULT_MACHINE), get("/mmds").gives({}),
        refused(get("/balloon")),
        config().gives({
            "machine-config": DEFAULT_MACHINE, "drives": [], "network-interfaces": [], "pmem": [],
            "boot-source": dict(kernel_image_path="", initrd_path=None, boot_args=None),
            **dict.fromkeys(["balloon", "cpu-config", "entropy", "logger", "memory-hotplug",
                             "metrics", "mmds-config", "vsock"])})],
    "spare slashes and segments": [
        *(get(path, "vcpu_count").gives(1) for path in (
            "//machine-config", "/machine-config/", "/machine-config/more",
            "http://localhost/machine-config")),
        get("/vm/config/more", "drives").gives([]), get("/mmds/config").gives({}),
        put("/drives/a/more", drive_id="a", path_on_host="disk", is_root_device=False),
        put("/mmds/"), put("/balloon/x", BALLOON), get("/balloon/").gives(BALLOON)],
    "paths that are no route": [
        put("/balloon", BALLOON),
        *map(refused, [
            *map(get, ["/x", "/vm", "/vm/x", "/vm//config", "/Version", "/version?x", "/%76ersion",
                       "/drives", "/actions", "/balloon/x", "/balloon/hinting", "/hotplug"]),
            put("/"), put("/mmds/x"), put("/snapshot", FILES), put("/snapshot/x", FILES),
            put("/vm", state="Paused"), patch("/boot-source", SOURCE), put("/drives"),
            request("DELETE", "/vsock"), request("DELETE", "/drives/a"),
            request("POST", "/mmds", {})])],
    "a body where none belongs, and the reverse": [
        put("/mmds"), *map(refused, [request("GET", "/", {}), request("PUT", "/entropy"),
                                     request("PUT", "/mmds"), request("PATCH", "/mmds")])],
    "broken JSON": [
        *(refused(put("/machine-config", body)) for body in (
            b" ", b"{", b'{"vcpu_count":1,"mem_size_mib":32,}',
            b'{"vcpu_count":1,"mem_size_mib":32}}', b'{"vcpu_count":01,"mem_size_mib":32}',
            b'{"vcpu_count":1e0,"mem_size_mib":32}', b"{'vcpu_count':1,'mem_size_mib':32}",
            b'{"vcpu_count":1,"vcpu_count":1,"mem_size_mib":32}')),
        *(refused(put("/mmds", body)) for body in (
            b'"\xff"', b'"\\ud800"', b'"\t"', b"NaN", b"1e999", b"[" * 129 + b"]" * 129)),
        put("/machine-config", b' {"vcpu_\\u0063ount" : 1,\r\n\t"mem_size_mib":32}\n')],
    "before boot": [
        *DEVICES, *map(refused, ONLY_AFTER), refused(get("/balloon/statistics")),
        refused(get("/balloon/hinting/status"))],
    "after boot": [*BOOT_WITH_DRIVER, *map(refused, ONLY_BEFORE), *ONLY_AFTER],
    "a start that fails can be tried again": [
        refused(START), put("/boot-source", kernel_image_path="disk"), refused(START),
        state("Not started"), *BOOT, state("Running")],
    "the keyboard holds four presses": [
        *BOOT, *[action("SendCtrlAltDel")] * 4, refused(action("SendCtrlAltDel"))],
    "pausing and resuming twice": [
        *BOOT, RESUME, state("Running"), PAUSE, PAUSE, state("Paused"), RESUME, state("Running")],

    "PUT resets the machine, and PATCH merges": [
        put("/machine-config", vcpu_count=2, mem_size_mib=64, smt=True),
        patch("/machine-config", track_dirty_pages=True, smt=None),
        get("/machine-config").gives(DEFAULT_MACHINE | dict(
            vcpu_count=2, mem_size_mib=64, smt=True, track_dirty_pages=True)),
        refused(patch("/machine-config")), refused(patch("/machine-config", smt=None)),
        put("/machine-config", MACHINE), get("/machine-config").gives(DEFAULT_MACHINE | MACHINE)],
    "smt and huge pages need even numbers": [
        patch("/machine-config", smt=True), refused(patch("/machine-config", vcpu_count=3)),
        patch("/machine-config", huge_pages="2M"), get("/machine-config", "huge_pages").gives("2M"),
        refused(patch("/machine-config", mem_size_mib=33))],
    "CPU modifiers are judged at the start": [
        put("/cpu-config", msr_modifiers=[dict(addr="0x7777", bitmap="0b1")]), *BOOT[:-1],
        refused(START), put("/cpu-config"), START, config("cpu-config").gives(None)],
    "empty boot arguments are not none": [
        put("/boot-source", kernel_image_path="kernel", boot_args=""),
        config("boot-source", "boot_args").gives("")],

    "a drive's defaults": [drive(), config("drives").gives([dict(
        drive_id="a", path_on_host="disk", is_root_device=False, is_read_only=False, partuuid=None,
        cache_type="Unsafe", io_engine="Sync", rate_limiter=None, socket=None)])],
    "the one root drive comes first": [
        drive("a"), drive("b"), drive("c", is_root_device=True),
        listed("drives", "drive_id").gives(["c", "a", "b"]),
        refused(drive("a", is_root_device=True)), drive("c"), drive("a", is_root_device=True),
        listed("drives", "drive_id").gives(["a", "c", "b"])],
    "ids": [
        drive("A_0"), drive("é"), refused(drive("a.b")),
        refused(drive("a", drive_id="b")), refused(interface("a", iface_id="b"))],
    "two drives on one file": [drive("a"), drive("b", io_engine="Async"), *BOOT],
    "a drive's file is swapped": [
        drive(path_on_host="empty"), *BOOT, patch("/drives/a", drive_id="a", path_on_host="disk"),
        refused(patch("/drives/a", drive_id="a", path_on_host="missing")),
        refused(patch("/drives/a", drive_id="a")),
        refused(patch("/drives/b", drive_id="b", path_on_host="disk")),
        listed("drives", "path_on_host").gives(["disk"]),
        guest("blk-read", 0, 7, 16 << 20, 512).gives([0])],
    "a bucket that is left out stays": [
        drive(rate_limiter=dict(ops=BUCKET)), *BOOT,
        patch("/drives/a", drive_id="a", rate_limiter={}),
        patch("/drives/a", drive_id="a", rate_limiter=dict(bandwidth=BUCKET)),
        listed("drives", "rate_limiter").gives([dict(bandwidth=BUCKET, ops=BUCKET)]),
        patch("/drives/a", drive_id="a", rate_limiter=dict(bandwidth=OFF, ops=OFF)),
        listed("drives", "rate_limiter").gives([None])],
    "a replaced interface trades places with the last, and loses the metadata service": [
        *map(interface, "abc"), VSOCK, MMDS, interface("a"),
        listed("network-interfaces", "iface_id").gives(["c", "b", "a"]),
        config("mmds-config").gives(None)],
    "interfaces share neither a MAC nor a TAP": [
        interface("a", guest_mac=MAC.upper()), refused(interface("b", guest_mac=MAC)),
        refused(interface("b", host_dev_name="tapa")), interface("a", guest_mac=MAC),
        listed("network-interfaces", "guest_mac").gives([MAC])],
    "a second vsock removes the first one's socket": [
        refused(put("/vsock", guest_cid=3, uds_path="disk")), VSOCK, exists("vsock").gives(True),
        put("/vsock", guest_cid=4, uds_path="other", vsock_id="a").gives(DEPRECATED),
        exists("vsock").gives(False), config("vsock").gives(dict(guest_cid=4, uds_path="other"))],
    "17 devices": [*(drive(f"d{i}") for i in range(17)), *BOOT],
    "the metrics are named once": [
        refused(put("/metrics", metrics_path="missing/file")), put("/metrics", metrics_path="a"),
        refused(put("/metrics", metrics_path="b"))],
    "the logger is set again and again": [put("/logger"), put("/logger", level="wARNING")],

    "the balloon fits in RAM": [
        refused(put("/balloon", BALLOON | dict(amount_mib=129))),
        put("/balloon", BALLOON | dict(amount_mib=128)), refused(put("/machine-config", MACHINE))],
    "the balloon waits for its driver": [
        put("/balloon", BALLOON), *BOOT, refused(patch("/balloon", amount_mib=1)),
        guest("balloon").gives([0, 0]), patch("/balloon", amount_mib=1),
        guest("balloon-inflate", 16 << 20, 1 << 20), guest("balloon").gives([256, 256]),
        get("/balloon/statistics").gives(
            dict(target_pages=256, actual_pages=256, target_mib=1, actual_mib=1)),
        refused(patch("/balloon/statistics", stats_polling_interval_s=0))],
    "a balloon with no statistics and no hinting": [
        put("/balloon", amount_mib=0, deflate_on_oom=False), *BOOT,
        patch("/balloon/statistics", stats_polling_interval_s=0),
        *map(refused, [get("/balloon/statistics"), get("/balloon/hinting/status"),
                       patch("/balloon/statistics", stats_polling_interval_s=1),
                       patch("/balloon/hinting/start"), patch("/balloon/hinting/stop")])],
    "a run of hinting": [
        *BOOT_WITH_DRIVER, get("/balloon/hinting/status").gives(dict(host_cmd=0, guest_cmd=None)),
        patch("/balloon/hinting/start", acknowledge_on_stop=False),
        guest("balloon-hint", 16 << 20, 1 << 20),
        get("/balloon/hinting/status").gives(dict(host_cmd=2, guest_cmd=0)),
        patch("/balloon/hinting/stop"), get("/balloon/hinting/status", "host_cmd").gives(1)],

    "metadata is merged": [
        refused(patch("/mmds", a=1)), put("/mmds", a=dict(b=1, c=2), d=[1]),
        patch("/mmds", a=dict(b=None, e=dict(f=None)), d=3),
        get("/mmds").gives(dict(a=dict(c=2, e={}), d=3))],
    "metadata is any JSON": [
        put("/mmds", b"null"), get("/mmds").gives({}), put("/mmds", [1.5, "é\0"]),
        get("/mmds").gives([1.5, "é\0"]), put("/mmds", b'{"a":1,"a":2}'),
        get("/mmds").gives(dict(a=2))],
    "metadata has a limit": [
        serve("--mmds-size-limit", "16"), put("/mmds", a="x" * 8),
        put("/mmds", a="x" * 9).gives(TOO_LARGE), patch("/mmds", b=1).gives(TOO_LARGE),
        get("/mmds").gives(dict(a="x" * 8))],
    "metadata needs the service after boot": [
        put("/mmds", a=1), *BOOT, *map(refused, [get("/mmds"), put("/mmds"), patch("/mmds")])],
    "the service's settings": [
        refused(MMDS), interface(), put("/mmds/config", network_interfaces=["a"]).gives(DEPRECATED),
        config("mmds-config").gives(dict(network_interfaces=["a"], version="V1", imds_compat=False,
                                         ipv4_address="169.254.169.254")),
        *map(mmds_address, ["169.254.1.0", "169.254.254.255"]),
        *(refused(mmds_address(a)) for a in ["169.254.0.255", "169.254.255.0", "169.254.01.1"])],

    "saving needs a pause": [
        *BOOT, refused(SAVE), PAUSE, SAVE, SAVE, state("Paused"),
        put("/snapshot/create", FILES | dict(snapshot_type="Diff"))],
    "a loaded guest goes on": [
        *DEVICES, put("/mmds", a=1), *SNAPSHOT, load(), state("Paused"), get("/mmds").gives({}),
        listed("drives", "drive_id").gives(["a"]), get("/balloon").gives(BALLOON),
        *map(refused, ONLY_BEFORE), RESUME, state("Running")],
    "a load's deprecated fields": [
        *SNAPSHOT, refused(load(mem_file_path="memory")), refused(load(mem_backend=None)),
        put("/snapshot/load", FILES).gives(DEPRECATED),
        serve(), load(enable_diff_snapshots=True).gives(DEPRECATED),
        get("/machine-config", "track_dirty_pages").gives(True),
        serve(), load(enable_diff_snapshots=False, resume_vm=True), state("Running")],
    "what may come before a load": [
        *SNAPSHOT, put("/logger"), put("/metrics", metrics_path="metrics"), put("/serial"),
        put("/cpu-config"), put("/mmds"), refused(put("/machine-config")), load()],
    "even a refused device rules out a load": [
        *SNAPSHOT, refused(drive(path_on_host="missing")), refused(load()), *BOOT],
    "a load's overrides": [
        interface(), VSOCK, *SNAPSHOT,
        load(network_overrides=[dict(iface_id="a", host_dev_name="other")],
             vsock_override=dict(uds_path="other")),
        listed("network-interfaces", "host_dev_name").gives(["other"]),
        config("vsock", "uds_path").gives("other")],
    **{f"a load of {name} ends the process": [*SNAPSHOT, *steps[:-1], refused(steps[-1]),
                                              EXIT_CODE.gives(1)] for name, steps in {
        "a missing file": [load(snapshot_path="missing")],
        "a damaged state": [write("state", b"?" * 100), load()],
        "too little memory": [write("memory", bytes(4096)), load()],
        "an unknown interface": [load(network_overrides=[dict(iface_id="a", host_dev_name="a")])],
    }.items()},
}
