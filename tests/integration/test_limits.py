"""docs/limits.md says what the source does, and past a limit comes a refusal that names it."""

import contextlib
import fcntl
import json
import os
import re
import resource
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.agent import PAYLOAD_MAX, Frame
from harness.arch import GIB, MIB
from harness.bare import BARE_KERNEL, boot_source
from harness.egress import PUBLIC
from harness.hutch import Hutch, plant
from harness.images import OURS, Layout, entry, layout_of, symlink, tar, zstd
from harness.liar import Keeper
from harness.limits import definitions, in_source, refusing, sources, stated
from harness.mcp import serve
from harness.monitor import BUILD, CHECKOUT, DEADLINE_S, VMM, Monitor, wait_until
from harness.peers import COPY, LocalAgent

LAYER = tar(entry("a"))


def test_each_value_in_the_table_is_that_of_its_constant():
    assert stated() == {expression: in_source(expression) for expression in stated()}


def test_each_limit_that_a_refusal_quotes_is_in_the_table():
    refusals = [call for text in sources().values()
                for call in re.findall(r"\b(?:error_set|error_format|\w*fail)\(.*?\);", text, re.S)]
    quoted = set(re.findall(r"\b(?:\w+_)?MAX(?:_\w+)?\b(?!\()", " ".join(refusals)))
    listed = set(re.findall(r"\w+", " ".join(stated())))
    ours = {name for name, _, _ in definitions()}
    assert len(quoted) > 30 and quoted & ours - listed == set()


class Capped(contextlib.ExitStack):
    """Each method runs a program under the caps, and returns the words of its refusal."""

    def __init__(self, memory=256 * MIB, seconds=5):
        super().__init__()
        self.caps = {resource.RLIMIT_DATA: memory, resource.RLIMIT_CPU: seconds,
                     resource.RLIMIT_CORE: 0}
        self.hutch = self.enter_context(Hutch())
        self.directory = self.hutch.directory

    def apply(self):
        for kind, cap in self.caps.items():
            resource.setrlimit(kind, (cap, cap))

    def program(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S,
                              cwd=self.directory, preexec_fn=self.apply)
        assert done.returncode > 0
        return done.stderr

    def command(self, *args, **popen):
        return self.hutch.refusal(*map(str, args), preexec_fn=self.apply, **popen)

    def image(self, source):
        """Takes an archive's bytes, or the name of a source."""
        source, input = ("-", source) if isinstance(source, bytes) else (source, b"")
        message = self.command("image", "import", source, "it", input=input)
        assert [*self.hutch.home.glob("images/*"), *self.hutch.litter()] == []
        return message

    def layer(self, *entries):
        return self.image(layout_of(tar(*entries)).archive())

    def api(self, *requests):
        """Each is a path and a body to PUT. Only the last may fail, and the monitor must go on."""
        monitor = self.enter_context(Monitor(preexec_fn=self.apply))
        for request in requests[:-1]:
            monitor.put(*request)
        fault = monitor.request("PUT", *requests[-1]).fault
        monitor.get("/")
        return fault

    def exchange(self, request, held=0):
        """Sends the API raw bytes, while so many other connections are open."""
        monitor = self.enter_context(Monitor(preexec_fn=self.apply))
        for _ in range(held):
            assert self.enter_context(monitor.connect()).request("GET", "/").status == 200
        last = self.enter_context(monitor.connect())
        with contextlib.suppress(BrokenPipeError):
            last.send(request)
        return last.reply().json["fault_message"]

    def agent(self, *wrapper):
        agent = LocalAgent("prlimit", f"--data={self.caps[resource.RLIMIT_DATA]}",
                           f"--cpu={self.caps[resource.RLIMIT_CPU]}", *wrapper)
        self.callback(agent.stop)
        return agent

    def mcp(self, **members):
        line = json.dumps(dict(jsonrpc="2.0", id=1, method="ping") | members)
        return self.hutch.check("mcp", input=line.encode(), preexec_fn=self.apply)

    def file(self, size, start=b""):
        (path := self.directory / "file").write_bytes(start)
        os.truncate(path, size)
        return path

    def sandbox(self, is_running=False, **spec):
        """Plants one. If it is running, a stand-in is its keeper."""
        directory = plant(self.hutch, "sandboxes/box", spec=spec)
        self.callback(shutil.rmtree, directory)
        if is_running:
            fcntl.lockf(self.enter_context(open(directory / "keeper.lock", "w")), fcntl.LOCK_EX)
            self.enter_context(self.enter_context(Keeper(directory)).next_agent())
        return "box"


def repeated(option, count, value):
    return [f"--{option}={value.format(number)}" for number in range(count)]


def drive(name, **fields):
    return f"/drives/{name}", dict(drive_id=name, path_on_host=VMM, is_root_device=False,
                                   is_read_only=True) | fields


def deep_copy(it, depth):
    agent = it.agent()
    top = tempfile.mkdtemp(prefix="hutch-", dir="/dev/shm")
    # Python's own way to remove a tree recurses.
    it.callback(subprocess.run, ["rm", "-rf", top], check=True)
    subprocess.run(["mkdir", "-p", "d/" * depth], cwd=top, check=True)
    return it.program(COPY, agent.path, "out", f"{top}/d", f"{top}/copy")


def long_command(it, size, kind=Frame.ARGUMENT):
    with it.agent().session() as session:
        with contextlib.suppress(ConnectionError):
            for _ in range(-(-size // PAYLOAD_MAX)):
                session.send(kind, b"x=".ljust(PAYLOAD_MAX))
        return session.wait().failure


def many_groups(it, count):
    (path := it.directory / "group").write_text(
        "".join(f"g{number}:x:{number + 1}:root\n" for number in range(count)))
    agent = it.agent("unshare", "--map-root-user", "--mount", "sh", "-ec",
                     f'mount --bind {path} /etc/group; exec "$@"', "sh")
    return agent.run("true", user="root").failure


def many_headers(it, count):
    kernel = bytearray(BARE_KERNEL.read_bytes())
    kernel[56:58] = count.to_bytes(2, "little")
    return it.api(("/boot-source", dict(kernel_image_path=str(it.file(len(kernel), kernel)))),
                  ("/actions", dict(action_type="InstanceStart")))


def chain_of_links(it, count):
    for number in range(count):
        (it.directory / str(number)).symlink_to(str(number + 1))
    return it.command("disk", "merge", "-o", it.directory / "0", CHECKOUT / "tests/layers/v1.layer")


def hole(name, size):
    return entry(name, b"x", pax_headers={
        "GNU.sparse.size": str(size), "GNU.sparse.numblocks": "1", "GNU.sparse.map": "0,1"})


def bomb(*entries, times):
    """A tarball with the entries again and again, which costs only one compression to make."""
    members = b"".join(info.tobuf() + data + bytes(-len(data) % 512) for info, data in entries)
    return zstd(members) * times + zstd(bytes(1024))


def large_index(it, size):
    layout = layout_of(LAYER)
    layout.files["index.json"] = layout.files["index.json"].ljust(size)
    return it.image(layout.archive())


def nested_indexes(it, depth):
    layout = Layout()
    descriptor = layout.image(LAYER)
    for _ in range(depth):
        descriptor = layout.index(**{OURS: descriptor})
    return it.image(layout.tag(descriptor).archive())


def many_members(it, count):
    (path := it.directory / "saved").write_bytes(bomb(entry("member"), times=count))
    return it.image(f"docker-archive:{path}")


def endless_download(it, size):
    """What stands in for skopeo is to be killed."""
    (skopeo := it.directory / "skopeo").write_text(
        f"#!/bin/sh\ntruncate --size {size} blob; exec sleep {2 * DEADLINE_S}\n")
    skopeo.chmod(0o755)
    it.hutch.env["PATH"] = f"{it.directory}:{os.defpath}"
    return it.image("docker://registry.test/it")


def implied_directories(it, count):
    return it.image(zstd(tar(*(entry(f"{top}/{'d/' * 1998}f")
                               for top in range(-(-count // 2000))))))


def wide_directory(it, count):
    """The digits of each name have the same sum, so one header's checksum serves for all."""
    rest = entry("000000999999")[0].tobuf()[12:]
    return it.image(zstd(b"".join(b"%06d%06d" % (number, 999999 - number) + rest
                                  for number in range(count)) + bytes(1024)))


def large_attributes(it, size):
    return it.image(bomb(entry("a", xattrs={"user.a": b"x" * 65536}), times=size // 65536 + 1))


# The limit; what the refusal says; what goes past it, given one more than the limit; other caps.
CASES = {
    "vCPUs": ("VM_VCPUS_MAX", "from 1 to 32", lambda it, n: it.api(
        ("/machine-config", dict(vcpu_count=n, mem_size_mib=128)))),
    "RAM": ("MEM_SIZE_MAX_MIB", "to 4194304", lambda it, n: it.api(
        ("/machine-config", dict(vcpu_count=1, mem_size_mib=n // MIB + 1)))),
    "devices": ("VM_DEVICES_MAX", "at most 17 devices", lambda it, n: it.api(
        *(drive(f"d{number}") for number in range(n)))),
    "command line": ("BOOT_CMDLINE_SIZE - 1", "2047", lambda it, n: it.api(
        ("/boot-source", boot_source("") | dict(boot_args="x" * n)))),
    "CPU modifiers": ("CPU_MODIFIERS_MAX", "256", lambda it, n: it.api(
        ("/cpu-config", dict(msr_modifiers=[dict(addr="0x10", bitmap="0bx")] * n)))),
    "edits of a leaf": ("EDITS_MAX", "16", lambda it, n: it.api(
        ("/cpu-config", dict(cpuid_modifiers=[dict(leaf="1", subleaf="0", flags=0, modifiers=[
            dict(register="eax", bitmap="0bx")] * n)])))),
    "capabilities": ("CPU_CAPABILITIES_MAX", "64", lambda it, n: it.api(
        ("/cpu-config", dict(kvm_capabilities=["1"] * n)))),
    "state file": ("state_file.c:FILE_SIZE_MAX", "8 MiB", lambda it, n: it.program(
        VMM, "--describe-snapshot", it.file(n, b"HUTCHVM\n"))),
    "links to a file": ("staged_file.c:LINKS_MAX", "Too many levels", chain_of_links),
    "connections": ("SERVER_CONNECTIONS_MAX", "Too many open connections", lambda it, n:
                    it.exchange(b"GET / HTTP/1.1\r\n\r\n", held=n - 1)),
    "headers": ("HTTP_HEAD_MAX", "longer than 8192", lambda it, n: it.exchange(
        b"GET / HTTP/1.1\r\n" + b"A: %0997d\r\n" % 0 * (n // 1000 + 1) + b"\r\n")),
    "HTTP line": ("HTTP_LINE_MAX", "longer than 1024", lambda it, n: it.api(("/" * n, None))),
    "body": ("PAYLOAD_MAX_DEFAULT", "limit of 51200", lambda it, n: it.api(("/mmds", b" " * n))),
    "JSON": ("JSON_DEPTH_MAX", "depth is over 128", lambda it, n: it.api(
        ("/mmds", b"[" * n + b"]" * n))),
    "config file": ("CONFIG_FILE_MAX", "limit of 1048576", lambda it, n: it.program(
        VMM, "--no-api", "--config-file", it.file(n))),
    "endless config file": ("CONFIG_FILE_MAX", "limit of 1048576", lambda it, n: it.program(
        VMM, "--no-api", "--config-file", "/dev/zero")),
    "machine's id": ("OPTION_ID_MAX", "1 to 64", lambda it, n: it.program(
        VMM, "--id", "x" * n)),
    "jail's id": ("OPTION_ID_MAX", "1 to 64", lambda it, n: it.program(
        BUILD / "hutch-jailer", "--id", "x" * n)),
    "device's id": ("DEVICE_ID_SIZE - 1", "127", lambda it, n: it.api(drive("x" * n))),
    "layered disk": ("LAYER_DISK_SIZE_MAX", "4 TiB", lambda it, n: it.api(
        drive("d", path_on_host=it.file(n + 511), is_read_only=False, layers=["top"]))),
    "disk layers": ("LAYERS_MAX", "255", lambda it, n: it.api(drive("d", layers=["layer"] * n))),

    "--cpus": ("CPUS_MAX", "from 1 to 32", lambda it, n: it.command("create", "--cpus", n)),
    "--memory": ("MEMORY_MAX_MIB", "at most 4T", lambda it, n: it.command(
        "create", "--memory", f"{n}b")),
    "--disk": ("DISK_MAX_MIB", "to 4T", lambda it, n: it.command("create", "--disk", f"{n}b")),
    "least --memory": ("MEMORY_MIN_MIB", "needs 48M", lambda it, n: it.command(
        "create", "--memory", f"{(n - 1) // MIB - 1}M")),
    "least --disk": ("DISK_MIN_MIB", "from 16M", lambda it, n: it.command(
        "create", "--disk", f"{(n - 1) // MIB - 1}M")),
    "--name": ("SANDBOX_NAME_MAX", "up to 63", lambda it, n: it.command(
        "create", "--name", "x" * n)),
    "snapshot's name": ("SNAPSHOT_NAME_MAX", "up to 128", lambda it, n: it.command(
        "snapshots", "describe", "x" * n)),
    "image's name": ("NAME_MAX", "up to 255", lambda it, n: it.command(
        "image", "import", "-", "x" * n)),
    "record": ("RECORD_SIZE_MAX", "limit of 4 MiB", lambda it, n: it.command(
        "policy", it.sandbox(labels=dict(a="x" * (n - 1000))), *repeated("add", 99, "h{}.test"))),
    "--count": ("CHILDREN_MAX", "to 1000", lambda it, n: it.command("fork", "box", "--count", n)),
    "variable": ("FRAME_PAYLOAD_MAX", "limit of 128 KiB", lambda it, n: it.command(
        "exec", it.sandbox(True, config=dict(Env=["A=".ljust(n)])), "true")),
    "arguments": ("STRINGS_MAX", "limit is 8 MiB", long_command),
    "variables": ("STRINGS_MAX", "limit is 8 MiB", lambda it, n: long_command(
        it, n, Frame.VARIABLE)),
    "groups": ("USER_GROUPS_MAX", "more than 1024 groups", many_groups),
    "depth of a copy": ("TREE_DEPTH_MAX", "more than 4096 deep", deep_copy),
    "allow-list": ("POLICY_RULES_MAX", "at most 8192", lambda it, n: it.command(
        "policy", it.sandbox(), *repeated("add", n, "h{}.test"))),
    "host's name": ("HOST_TEXT_SIZE - 1", "limit is 253 bytes", lambda it, n: it.command(
        "create", "--allow", ("a." * n)[:n - 1] + "a")),
    "host's label": ("host.c:LABEL_MAX", "limit of 63 bytes", lambda it, n: it.command(
        "create", "--allow", "a" * n + ".test")),
    "change of a list": ("CONTROL_MESSAGE_MAX", "at most 128 KiB", lambda it, n: it.command(
        "policy", it.sandbox(True), *repeated("add", n // 64, "h{:055}.test"))),
    "--publish": ("PUBLISHED_MAX", "at most 64", lambda it, n: it.command(
        "create", *repeated("publish", n, "1{}:80"))),
    "--mount": ("AGENT_MOUNTS_MAX", "at most 16", lambda it, n: it.command(
        "create", *repeated("mount", n, "/usr:/{}"))),
    "globs": ("RULE_STEPS_MAX", "4096 parts", lambda it, n: it.command(
        "create", "--mount=/usr:/src", *repeated("hide", n // 3, "{}"))),
    "message": ("RPC_LINE_MAX", "at most 16 MiB", lambda it, n: it.mcp(params=dict(a="x" * n))),
    "request's id": ("rpc.c:ID_MAX", "1,024 bytes", lambda it, n: it.mcp(id="x" * n)),
    "tool's argument": ("parameters.c:TEXT_MAX", "65,000 bytes", lambda it, n: it.mcp(
        method="tools/call", params=dict(name="exec", arguments=dict(sandbox="a",
                                                                     command="x" * n)))),
    "--max-sandboxes": ("HOLDINGS_MAX", "to 100", lambda it, n: it.command(
        "mcp", "--max-sandboxes", n)),
    "--max-output": ("OUTPUT_MAX", "to 1048576", lambda it, n: it.command(
        "mcp", "--max-output", n)),
    "least --max-output": ("OUTPUT_MIN", "from 16", lambda it, n: it.command(
        "mcp", "--max-output", n - 2)),

    "archive": ("IMAGE_MAX_GIB", "limit of 256 GiB", lambda it, n: it.image(it.file(n))),
    "download": ("IMAGE_MAX_GIB", "limit of 256 GiB", endless_download),
    "files": ("IMAGE_MAX_GIB", "limit of 256 GiB", lambda it, n: it.layer(
        hole("a", n - GIB), hole("b", GIB))),
    "image layers": ("IMAGE_MAX_LAYERS", "limit of 500", lambda it, n: it.image(
        layout_of(*[b""] * n).archive())),
    "width": ("IMAGE_MAX_WIDTH", "'/' has more entries than the limit of 250000", wide_directory),
    "attributes": ("IMAGE_MAX_METADATA_MIB", "limit of 1024 MiB", large_attributes, 2 * GIB, 30),
    "name": ("NAME_MAX", "longer than 255 bytes", lambda it, n: it.layer(entry("n" * n))),
    "path": ("PATH_MAX - 1", "longer than 4095 bytes", lambda it, n: it.layer(
        entry("d/" * (n // 2) + "f"))),
    "attribute": ("XATTR_SIZE_MAX", "larger than Linux allows", lambda it, n: it.layer(
        entry("a", xattrs={"user.a": bytes(n)}))),
    "links": ("MAX_SYMLINKS", "over 40", lambda it, n: it.layer(
        *(symlink(str(number), str(number + 1)) for number in range(n)), entry("0/a"))),
    "members": ("IMAGE_MAX_MEMBERS", "limit of 20000", many_members),
    "index": ("IMAGE_MAX_DOCUMENT_MIB", "limit of 16 MiB", large_index),
    "environment": ("IMAGE_MAX_CONFIG_KIB", "limit of 256 KiB", lambda it, n: it.image(
        layout_of(LAYER, config=dict(Env=["x" * n])).archive())),
    "indexes": ("MAX_INDEX_DEPTH", "more than 4 deep", nested_indexes),
}

# Only going through that much shows that there is more, which takes too long for the suite.
SLOW_CASES = {
    "names": ("IMAGE_MAX_ENTRIES", "limit of 5000000", implied_directories, 2 * GIB, 120),
    "entries": ("IMAGE_MAX_ENTRIES", "limit of 5000000", lambda it, n: it.image(
        bomb(*[entry("a")] * 1000, times=n // 1000 + 1)), 2 * GIB, 120),
    "inflation": ("IMAGE_MAX_GIB", "inflates to more than the limit of 256 GiB", lambda it, n:
                  it.image(zstd(LAYER) + zstd(bytes(64 * MIB)) * (n // (64 * MIB) + 1)),
                  256 * MIB, 120),
}
if "HUTCH_SOAK_CYCLES" in os.environ:
    CASES |= SLOW_CASES

# These take a machine, and have tests of their own below.
WITH_A_MACHINE = {"SEGMENTS_MAX", "CLIENTS_MAX", "COMMANDS_MAX"}


def test_each_limit_that_refuses_has_a_case():
    tried = {limit for limit, *_ in (CASES | SLOW_CASES).values()} | WITH_A_MACHINE
    assert len(refusing()) > 40 and refusing() - tried == set()


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit_comes_a_refusal_that_names_it(case):
    limit, words, exceed, *caps = CASES[case]
    with Capped(*caps) as capped:
        assert words in exceed(capped, stated()[limit] + 1)


@pytest.mark.kvm
@pytest.mark.x86_64
def test_past_the_limit_on_program_headers():
    with Capped() as capped:
        assert "the limit is 64" in many_headers(capped, stated()["SEGMENTS_MAX"] + 1)


@pytest.mark.linux
def test_past_the_limit_on_a_keepers_clients_it_serves_those_that_it_has(hutch):
    limit = stated()["CLIENTS_MAX"]
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    name = hutch.check("create")
    with Capped() as capped:
        keeper = hutch.inspect(name)["keeper_pid"]
        resource.prlimit(keeper, resource.RLIMIT_DATA, (capped.caps[resource.RLIMIT_DATA],) * 2)
        directory = os.open(hutch.home / "sandboxes" / name, os.O_PATH)
        capped.callback(os.close, directory)
        for _ in range(limit):
            client = capped.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            client.connect(f"/proc/self/fd/{directory}/control")
        assert f"limit of {limit} commands" in hutch.refusal("exec", name, "true")
        client.send(b'{"request": "settle"}')
        assert client.recv(100) == b"{}"
    wait_until(lambda: hutch("exec", name, "true").returncode == 0, "room for a command")


@pytest.mark.linux
def test_past_the_limit_on_calls_at_once_a_cancelled_one_makes_room(hutch):
    with serve(hutch) as client:
        resource.prlimit(client.process.pid, resource.RLIMIT_DATA, (GIB, GIB))
        name = client.call("create")["sandbox"]
        calls = [client.begin("exec", sandbox=name, command="sleep 9999")
                 for _ in range(stated()["COMMANDS_MAX"])]
        assert "64 calls are under way" in client.refusal("exec", sandbox=name, command="true")
        for call in calls:
            client.cancel(call)
        wait_until(lambda: not client.ask("tools/call", name="exec", arguments=dict(
            sandbox=name, command="true"))["result"].get("isError"), "room for a call")


@pytest.mark.linux
@pytest.mark.lab
def test_last_of_a_full_allow_list_and_of_a_thousand_globs_takes_effect(hutch, internet):
    def greet(stream):
        with stream:
            stream.sendall(b"hello\n")

    port = internet.serve(greet, PUBLIC)
    (shared := hutch.directory / "shared").mkdir()
    for name in ("999", "1000"):
        (shared / name).touch()
    assert hutch.check(
        "run", *repeated("allow", stated()["POLICY_RULES_MAX"] - 1, "h{}.test"),
        f"--allow={PUBLIC}:{port}", f"--mount={shared}:/shared", *repeated("hide", 1000, "{}"),
        "sh", "-c", f"nc {PUBLIC} {port}; ls /shared").split() == ["hello", "1000"]


def test_line_of_an_audit_log_with_no_end_is_damage_and_is_not_held_whole():
    with Capped() as capped:
        (capped.hutch.home / "audits").mkdir(parents=True)
        with open(capped.hutch.home / "audits/box@0.jsonl", "wb") as log:
            log.seek(5 * stated()["AUDIT_LINE_MAX"])
            log.write(b'\n{"version":1,"time":"then","source":"host","event":"last"}\n')
        *damage, last = capped.hutch.check("audit", "--json", "box",
                                           preexec_fn=capped.apply).splitlines()
    assert '"last"' in last and {json.loads(it)["reason"] for it in damage} == {"damaged"}


def test_importer_runs_under_its_limit_on_memory(hutch):
    def limits_of_importer():
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if ((process / "comm").read_text() == "hutch-import\n"
                        and str(hutch.home) in os.readlink(process / "cwd")):
                    return resource.prlimit(int(process.name), resource.RLIMIT_AS)

    with hutch.start("image", "import", "-", "it", stdin=PIPE) as command:
        soft, hard = wait_until(limits_of_importer, "the importer")
        assert soft == hard == stated()["IMAGE_MAX_MEMORY_GIB"]
        command.communicate(LAYER, DEADLINE_S)
