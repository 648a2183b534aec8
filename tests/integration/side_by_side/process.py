"""What the two monitors agree on outside the API: flags, files, exit codes, the log and metrics."""

import json
import re
import signal
from pathlib import Path

from harness.monitor import wait_until
from side_by_side.steps import (
    BALLOON, BOOT, DEVICES, EXIT_CODE, MACHINE, SNAPSHOT, SOURCE, Step, action, config, drive,
    exists, get, guest, launch, put, refused, serve, write)

# A line's time, its level and its origin, in the form in which they are compared.
LOG_PARTS = {r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9} ": "TIME ",
             r"[\w/]+\.(c|rs):\d+]": "FILE:LINE]"}

METRIC_GROUPS = Path(__file__).with_name("metric_keys.txt").read_text().replace("\n    ", " ")

MINIMAL = {"boot-source": SOURCE, "drives": []}
DRIVE = dict(drive_id="a", path_on_host="disk", is_root_device=True, is_read_only=False,
             partuuid=None, cache_type="Unsafe", io_engine="Sync", rate_limiter=None, socket=None)
COMPLETE = {
    "machine-config": MACHINE | dict(smt=True, track_dirty_pages=True, huge_pages="None"),
    "boot-source": SOURCE | dict(initrd_path="disk2"),
    "drives": [DRIVE],
    "network-interfaces": [dict(iface_id="a", host_dev_name="tapa", guest_mac=None, mtu=1400,
                                rx_rate_limiter=None, tx_rate_limiter=None)],
    "mmds-config": dict(network_interfaces=["a"], version="V2", ipv4_address="169.254.1.1",
                        imds_compat=True),
    "vsock": dict(guest_cid=3, uds_path="vsock"),
    "entropy": dict(rate_limiter=None),
    "balloon": BALLOON,
    "pmem": [],
    **dict.fromkeys(["cpu-config", "logger", "memory-hotplug", "metrics"]),
}
UNREPORTED = {"cpu-config": {}, "logger": dict(log_path="log"), "metrics": dict(metrics_path="out")}

RESET = Step("the guest resets", lambda stage: stage.guest().write_console("reset\n"))
RUNNING = get("/", "state").gives("Running")


def exits(code, *flags):
    return [launch(*flags), EXIT_CODE.gives(code)]


def runs_file(content):
    """To its end, if the file's guest is one that resets."""
    return [write("config", content), launch("--no-api", "--config-file", "config")]


def script(text):
    return MINIMAL | {"boot-source": SOURCE | dict(boot_args=f'bare="{text}"')}


def kill(number):
    return Step(number.name, lambda stage: stage.monitor.process.send_signal(number))


def logged(text):
    """The first line of the file `log` that has the text, up to the end of that."""
    def act(stage):
        line = wait_until(lambda: re.search(f"(?m)^.*?{re.escape(text)}",
                                            (stage.directory / "log").read_text()), text)[0]
        for pattern, name in LOG_PARTS.items():
            line = re.sub(pattern, name, line)
        return line

    return Step(f"the log's {text!r}", act)


def shape(value):
    """Its keys, at every depth."""
    if not isinstance(value, dict):
        return ""
    return "(" + " ".join(key + shape(value[key]) for key in sorted(value)) + ")"


def odd_groups(lines):
    """Those that are not the same in the last line as in metric_keys.txt."""
    groups = {key + shape(value) for key, value in lines[-1].items()}
    return sorted(groups ^ set(METRIC_GROUPS.splitlines()))


def metrics(what, part):
    """Of the lines in the file `out`."""
    return Step(f"the metrics' {what}", lambda stage: part(
        [json.loads(line) for line in (stage.directory / "out").read_text().splitlines()]))


def total(group, key):
    return metrics(f"{group}.{key}", lambda lines: sum(line[group][key] for line in lines))


def thread_names(stage):
    tasks = Path(f"/proc/{stage.guest().pid}/task").iterdir()
    names = [(task / "comm").read_text().strip() for task in tasks]
    return sorted(name for name in names if name.startswith(("fc_", "firecracker")))


FIRST_LINE = Step("the first line", lambda stage: stage.monitor.console.splitlines()[0])
FLAGS = Step("the flags in the output",
             lambda stage: sorted(set(re.findall(r"(?m)^ +(?:-h, )?--([a-z-]+)",
                                                 stage.monitor.console)) - {"help"}))

SEQUENCES = {
    "--version": [*exits(0, "--version"), FIRST_LINE.gives("Firecracker v1.16.1"),
                  *exits(0, "--bogus", "--version")],
    "--help": [*exits(0, "-h"), *exits(0, "--bogus", "--help"), FLAGS.gives("""
        api-sock boot-timer config-file describe-snapshot enable-pci http-api-max-payload-size id
        level log-path metadata metrics-path mmds-size-limit module no-api no-seccomp
        parent-cpu-time-us seccomp-filter show-level show-log-origin snapshot-version
        start-time-cpu-us start-time-us version""".split())],
    "--describe-snapshot": [
        *SNAPSHOT, *exits(0, "--describe-snapshot", "state"), *exits(0, "--snapshot-version"),
        *exits(1, "--describe-snapshot", "disk"), *exits(1, "--describe-snapshot", "missing")],
    "bad arguments": [step for flags in (
        "--bogus", "word", "--id", "--id --no-seccomp", "--id a --id b", "--no-api",
        "--no-seccomp word", "--no-seccomp --no-seccomp", "--no-seccomp --seccomp-filter disk",
    ) for step in exits(153, "--api-sock", "api", *flags.split())],
    "a bad level": exits(152, "--api-sock", "api", "--level", "Loud"),
    "files that cannot be made": [
        *exits(1, "--api-sock", "disk"), *exits(1, "--api-sock", "missing/file"),
        *exits(1, "--api-sock", "api", "--log-path", "missing/file"),
        *exits(1, "--api-sock", "api", "--metrics-path", "missing/file")],
    "the flags of a jailer and an SDK": [
        serve("--id", "A-" * 32, "--no-seccomp", "--start-time-us", "1", "--start-time-cpu-us", "1",
              "--parent-cpu-time-us", "1", "--level", "warning", "--module", "a"),
        get("/", "id").gives("A-" * 32)],
    "--metrics-path counts as the one time": [
        serve("--metrics-path", "out"), refused(put("/metrics", metrics_path="other"))],
    "--metadata": [
        write("data", dict(a=1)), serve("--metadata", "data"), get("/mmds").gives(dict(a=1)),
        *exits(1, "--api-sock", "api", "--metadata", "data", "--mmds-size-limit", "6")],
    "--http-api-max-payload-size": [
        serve("--http-api-max-payload-size", "16"), put("/mmds", b'"%s"' % (b"x" * 14)),
        refused(put("/mmds", b'"%s"' % (b"x" * 15)))],

    "a config file with every key": [
        write("config", COMPLETE | UNREPORTED), serve("--config-file", "config"), RUNNING,
        config().gives(COMPLETE), exists("log").gives(True), exists("out").gives(True)],
    "what is reported is a config file": [
        write("config", COMPLETE), serve("--config-file", "config"), config().gives(COMPLETE)],
    "a config file names the CPU's file": [
        write("cpu", dict(kvm_capabilities=["7"])),
        *runs_file(script("reset") | {"cpu-config": "cpu"}), EXIT_CODE.gives(0)],
    "a config file's unknown key": [*runs_file(script("reset") | dict(x=1)), EXIT_CODE.gives(0)],
    "bad config files": [step for content in (
        b"", b"{", [], {"drives": []}, {"boot-source": SOURCE}, MINIMAL | dict(drives=None),
        MINIMAL | dict(drives=[DRIVE | dict(x=1)]), MINIMAL | {"cpu-config": "missing"},
        MINIMAL | dict(drives=[DRIVE, DRIVE | dict(drive_id="b")]),
        MINIMAL | {"machine-config": {}}, MINIMAL | {"boot-source": dict(kernel_image_path="disk")},
        MINIMAL | {"mmds-config": dict(network_interfaces=["a"])},
    ) for step in (*runs_file(content), EXIT_CODE.gives(1))],

    "a guest that resets": [
        serve("--log-path", "log"), *BOOT, RESET, EXIT_CODE.gives(0),
        exists("api").gives(True), logged("exit_code=0").gives(
            "TIME [anonymous-instance:main] Firecracker exiting successfully. exit_code=0")],
    "what the guest is handed": [
        drive(is_root_device=True), put("/entropy"), *BOOT,
        guest("ram").gives([0, 0x9fc00, 1 << 20, 31 << 20]),
        Step("the command line", lambda stage: stage.guest().send("cmdline")()).gives(
            'bare="shell" pci=off root=/dev/vda rw virtio_mmio.device=4K@0xc0001000:5 '
            "virtio_mmio.device=4K@0xc0002000:6")],
    **{number.name: [*BOOT, kill(number), EXIT_CODE.gives(code)] for number, code in {
        signal.SIGTERM: -15, signal.SIGINT: -2, signal.SIGBUS: 149, signal.SIGSEGV: 150,
        signal.SIGXFSZ: 151, signal.SIGXCPU: 154, signal.SIGHUP: 156, signal.SIGILL: 157}.items()},
    "SIGPIPE": [*BOOT, kill(signal.SIGPIPE), RUNNING],
    "thread names": [
        put("/machine-config", MACHINE | dict(vcpu_count=2)), *BOOT[1:],
        Step("the threads", thread_names).gives(
            ["fc_api", "fc_vcpu 0", "fc_vcpu 1", "firecracker"])],

    **{f"a log line with {flags or 'no flag'}": [
        serve("--id", "vm", "--log-path", "log", *flags.split()), put("/mmds"),
        logged("v1.16.1").gives(f"TIME [vm:main{tag}] Running Firecracker v1.16.1"),
        logged("received").gives(f"TIME [vm:fc_api{tag}] The API server received"),
    ] for flags, tag in {"": "", "--show-level": ":INFO", "--show-log-origin": ":FILE:LINE",
                         "--show-level --show-log-origin": ":INFO:FILE:LINE"}.items()},
    "the boot timer": [
        serve("--boot-timer", "--log-path", "log"), *BOOT, guest("boot-timer"),
        logged("time =").gives("TIME [anonymous-instance:fc_vcpu 0] Guest-boot-time =")],
    "what the metrics count": [
        serve("--metrics-path", "out"), *DEVICES, refused(put("/drives/a")), *BOOT,
        guest("blk-read", 0, 0, 16 << 20, 1024).gives([0]),
        guest("entropy", 16 << 20, 8).gives([8]),
        action("FlushMetrics"), total("block_a", "read_bytes").gives(1024),
        total("block", "read_count").gives(1), total("entropy", "entropy_bytes").gives(8),
        total("put_api_requests", "drive_count").gives(2),
        total("put_api_requests", "drive_fails").gives(1)],
    "the metrics' keys": [
        serve("--metrics-path", "out"), *DEVICES, *BOOT, action("FlushMetrics"),
        metrics("odd groups", odd_groups).gives([])],
}
