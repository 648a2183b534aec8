"""hutch-vmm as a process: its flags, config file, exit codes, signals and standard streams."""

import fcntl
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
import termios

import pytest

from harness.bare import boot_source
from harness.monitor import DEADLINE_S, VMM, wait_until
from harness.proc import name_of, status_number, threads_of

CONFIG = {"boot-source": boot_source("cmdline"), "drives": []}


def run(*args, program=VMM, **keywords):
    return subprocess.run([program, *args], capture_output=True, text=True, errors="replace",
                          stdin=subprocess.DEVNULL, timeout=DEADLINE_S, **keywords)


def run_config(tmp_path, config):
    path = tmp_path / "config.json"
    path.write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
    return run("--no-api", "--config-file", path)


def test_version_names_firecracker_only_under_that_name(monitor, tmp_path):
    own = f"hutch-vmm {monitor.get('/version')['hutch_version']}\n"
    assert run("--bogus", "--version").stdout == own
    link = tmp_path / "firecracker"
    link.symlink_to(VMM)
    assert run("--version", program=link).stdout == "Firecracker v1.16.1\n" + own


def test_help_overrides_everything():
    result = run("--version", "--bogus", "-h")
    assert result.returncode == 0 and "--api-sock PATH" in result.stdout


@pytest.mark.parametrize("args, code, cause", [
    (["--bogus"], 153, "unknown option --bogus"),
    (["stray"], 153, "unexpected argument 'stray'"),
    (["--id"], 153, "--id needs a value"),
    (["--id", "a", "--id=b"], 153, "--id is given twice"),
    (["--id", "a_b"], 153, "letters, digits and hyphens"),
    (["--id", "a" * 65], 153, "1 to 64"),
    (["--no-api"], 153, "needs --config-file"),
    (["--http-api-max-payload-size", "big"], 153, "'big' is not a whole number"),
    (["--enable-pci"], 153, "not supported yet"),
    (["--seccomp-filter", "f"], 153, "not supported yet"),
    (["--level", "Loud"], 152, "'Loud'"),
    (["--log-path", "none/log"], 1, "none/log: No such file"),
    (["--config-file", "none"], 1, "none: No such file"),
    (["--config-file", "."], 1, "Is a directory"),
    (["--config-file", "/dev/zero"], 1, "larger than the limit of 1048576 bytes"),
])
def test_bad_command_line_gets_a_message_and_its_code(tmp_path, args, code, cause):
    result = run("--api-sock", "api.sock", *args, cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (code, True), result.stderr


@pytest.mark.parametrize("name, cause", [
    ("taken", "exists already"), ("none/s", "No such file"), ("s" * 108, "too long")])
def test_socket_that_cannot_be_made_is_an_error_that_touches_nothing(tmp_path, name, cause):
    (tmp_path / "taken").write_text("mine")
    result = run("--api-sock", name, cwd=tmp_path)
    assert result.returncode == 1 and cause in result.stderr
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"taken": "mine"}


def test_socket_takes_connections_as_soon_as_it_is_visible(spawn_monitor, tmp_path):
    path = tmp_path / "s"
    slow_listen = ["strace", "-o/dev/null", "-einject=listen:delay_enter=300ms"]
    monitor = spawn_monitor(command=[*slow_listen, VMM, "--api-sock", path], socket_path=path)
    assert monitor.get("/")["state"] == "Not started"
    assert os.listdir(tmp_path) == ["s"]


def test_socket_path_may_be_as_long_as_the_kernel_allows(spawn_monitor, tmp_path):
    monitor = spawn_monitor(command=[VMM, "--api-sock", "s" * 107], wait=False, cwd=tmp_path)
    monitor.wait_for_console("API server started.")
    assert (tmp_path / ("s" * 107)).is_socket()


def test_log_flags_shape_the_log(spawn_monitor, tmp_path):
    monitor = spawn_monitor(
        "--id=a", "--log-path", tmp_path / "log", "--level", "debug", "--show-level",
        "--show-log-origin", "--module", "api/main", "--start-time-us", 1,
        "--start-time-cpu-us", 0, "--parent-cpu-time-us", 0)
    monitor.request("GET", "/logged-by-another-module")
    origins = re.findall(r"\[a:main:(\w+):([^:]+):\d+\]", (tmp_path / "log").read_text())
    assert set(origins) == {("INFO", "api/main.c"), ("DEBUG", "api/main.c")}
    assert monitor.console == ""


def test_filter_is_on_before_the_first_request_unless_it_is_turned_off(spawn_monitor):
    def filters(monitor):
        monitor.get("/")
        return min(status_number(thread, "Seccomp_filters") for thread in threads_of(monitor.pid))

    assert filters(spawn_monitor()) == filters(spawn_monitor("--no-seccomp")) + 1


@pytest.mark.host
@pytest.mark.parametrize("call, cause", [(1, "no_new_privs"), (2, 'filter of thread "fc_api"')])
def test_nothing_is_parsed_if_either_thread_cannot_be_confined(tmp_path, call, cause):
    """strace counts each thread's calls apart, and the control thread's first sets its name."""
    (tmp_path / "config").write_text("no JSON")
    done = run("-f", "-o/dev/null", f"-einject=prctl:error=ENOMEM:when={call}", VMM, "--api-sock",
               tmp_path / "api", "--config-file", tmp_path / "config", program="strace")
    assert done.returncode == 1 and f"{cause}: Cannot allocate memory" in done.stderr


@pytest.mark.parametrize("config, cause", [
    (b"", "line 1"),
    (b"[]", "must hold a JSON object"),
    (b'{\r\n"drives": [],\r\n}', "line 3"),
    ("{}".encode("utf-16"), "UTF-16"),
    ({"drives": []}, "missing key 'boot-source'"),
    ({"boot-source": CONFIG["boot-source"]}, "missing key 'drives'"),
    (CONFIG | {"drives": {}}, "drives must be an array"),
    (CONFIG | {"drives": [{"drive_id": "a"}]}, "missing field 'drives[0].is_root_device'"),
    (CONFIG | {"machine-config": {"vcpu_count": "1"}},
     "machine-config.vcpu_count must be an integer, not a string"),
    (CONFIG | {"boot-source": {"kernel_image_path": "/none"}}, "/none: No such file"),
    (CONFIG | {"memory-hotplug": {}}, "memory hot-plug is not supported yet"),
    (CONFIG | {"pmem": [{}]}, "pmem is not supported yet"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_config_file_is_refused_by_its_cause(tmp_path, config, cause):
    result = run_config(tmp_path, config)
    assert result.returncode == 1 and "config.json" in result.stderr and cause in result.stderr


@pytest.mark.kvm
def test_config_file_boots_as_an_editor_on_windows_saves_it(tmp_path):
    text = json.dumps(CONFIG | {"machine_config": {}, "serial": None}, indent=2)
    result = run_config(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert result.returncode == 0 and "cmdline:" in result.stdout
    assert re.findall(r"key '(.*)' is unknown", result.stdout) == ["machine_config"]


@pytest.mark.kvm
def test_reported_configuration_boots_the_same_machine(monitor, spawn_monitor, tmp_path):
    disk = tmp_path / "disk"
    disk.write_bytes(bytes(512))
    monitor.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 64, "track_dirty_pages": True})
    monitor.put("/boot-source", boot_source("shell"))
    monitor.put("/drives/a", {"drive_id": "a", "is_root_device": True, "path_on_host": disk})
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": "v.sock"})
    monitor.put("/entropy", {})
    (tmp_path / "config").write_bytes(monitor.request("GET", "/vm/config").body)

    copy = spawn_monitor("--config-file", tmp_path / "config")
    assert copy.get("/")["state"] == "Running"
    assert copy.get("/vm/config") == monitor.get("/vm/config")


@pytest.mark.parametrize("name, code", [
    ("SIGSYS", 148), ("SIGBUS", 149), ("SIGSEGV", 150), ("SIGXFSZ", 151), ("SIGXCPU", 154),
    ("SIGHUP", 156), ("SIGILL", 157), ("SIGTERM", -15), ("SIGINT", -2), ("SIGQUIT", -3)])
def test_signal_ends_the_monitor_even_if_it_was_inherited_blocked_and_ignored(
        spawn_monitor, name, code):
    number = signal.Signals[name]

    def deafen():
        signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])

    monitor = spawn_monitor(preexec_fn=deafen)
    monitor.get("/")
    monitor.process.send_signal(number)
    assert monitor.wait() == code
    assert (f"intercepting signal {number.value}," in monitor.log) == (code > 0)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGQUIT"])
def test_signal_ends_the_first_process_of_a_pid_namespace(spawn_monitor, name):
    monitor = spawn_monitor(prefix=["unshare", "--map-root-user", "--pid", "--fork"])
    with monitor.connect() as connection:
        peer = connection.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    os.kill(struct.unpack("iII", peer)[0], signal.Signals[name])
    assert monitor.wait() == 128 + signal.Signals[name]


def test_sigterm_ends_a_monitor_that_is_stuck_on_its_config_file(spawn_monitor, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    monitor = spawn_monitor("--config-file", tmp_path / "fifo")
    with open(tmp_path / "fifo", "wb"):
        monitor.process.terminate()
        assert monitor.wait() == -signal.SIGTERM


def test_forbidden_system_call_is_logged_by_number(spawn_monitor):
    # strace turns the monitor's first accept4() into a call that its filter does not have.
    swap = ["strace", "-f", "-o/dev/null", "-einject=accept4:retval=0:syscall=getegid"]
    monitor = spawn_monitor(prefix=swap)
    with monitor.connect():
        assert monitor.wait() == 148
    assert re.search(r"intercepting a bad syscall \([1-9]\d*\)", monitor.log)


def test_log_that_nobody_reads_is_harmless(spawn_monitor):
    read_end, write_end = os.pipe()
    with open(read_end, "rb"), open(write_end, "wb", 0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        monitor = spawn_monitor(stdout=pipe)
        monitor.put("/entropy", {})
    monitor.put("/entropy", {})


@pytest.mark.kvm
def test_closed_standard_streams_are_not_mistaken_for_the_next_files(spawn_monitor, tmp_path):
    monitor = spawn_monitor("--log-path", tmp_path / "log", preexec_fn=lambda: os.closerange(0, 3))
    monitor.put("/boot-source", boot_source("cmdline"))
    monitor.start()
    assert monitor.wait() == 0
    assert "cmdline:" not in (tmp_path / "log").read_text()


@pytest.mark.kvm
@pytest.mark.parametrize("end", ["reset", "SIGTERM", "SIGHUP", "SIGSEGV on a vCPU"])
def test_terminal_is_raw_while_the_guest_runs_and_restored_after(spawn_monitor, end):
    def modes():
        return termios.tcgetattr(terminal), os.get_blocking(terminal.fileno())

    with open((ends := pty.openpty())[0], "wb", 0) as keyboard, open(ends[1], "rb") as terminal:
        before = modes()
        monitor = spawn_monitor(stdin=terminal, stdout=terminal)
        monitor.put("/boot-source", boot_source("shell"))
        monitor.start()
        assert not termios.tcgetattr(terminal)[3] & (termios.ICANON | termios.ECHO | termios.ISIG)
        if end == "reset":
            keyboard.write(b"reset\n")
        else:
            # A signal sent to a thread's id goes to that thread, if it does not block it.
            vcpu = wait_until(lambda: [thread for thread in threads_of(monitor.pid)
                                       if "vcpu" in name_of(thread)], "a vCPU")[0]
            os.kill(vcpu, signal.Signals[end.split()[0]])
        assert monitor.wait() == {"reset": 0, "SIGTERM": -15, "SIGHUP": 156}.get(end, 150)
        assert modes() == before


@pytest.mark.kvm
def test_threads_have_firecrackers_names_and_the_process_keeps_its_own(bare):
    names = {thread: name_of(thread) for thread in threads_of(bare.boot().pid)}
    assert names[bare.pid] == "hutch-vmm" and {"fc_api", "fc_vcpu 0"} <= set(names.values())
