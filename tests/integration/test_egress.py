"""--allow, --publish and hutch policy from end to end, with no root, against servers of our own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.debian import add_debian
from harness.egress import NAME_SERVER, PRIVATE, PUBLIC, PUBLIC_V6, echo, own_internet, read_all
from harness.jail import user_with_kvm
from harness.monitor import DEADLINE_S, wait_until
from harness.proc import children_of
from harness.repositories import serve_repositories
from harness.trials import StandIn

HOST_PORT = 8080
VISITS_MAX = 250


@pytest.mark.parametrize("option, value, message", [
    ("--allow", "https://example.com:8443/simple/", "--allow example.com:8443"),
    ("--allow", "*example.com", "'*.example.com'"),
    ("--publish", "8080", "HOSTPORT:GUESTPORT"),
    ("--publish", "0.0.0.0:8080:80", "on 127.0.0.1"),
    ("--publish", "8080:65536", "HOSTPORT:GUESTPORT"),
])
def test_mistake_is_refused_with_the_right_form(hutch, option, value, message):
    assert message in hutch.refusal("run", option, value, "--", "true")


def test_children_cannot_share_a_published_port(hutch):
    assert "--publish" in hutch.refusal("fork", "base", "--count", "2", "--publish", "8080:80")


@contextlib.contextmanager
def replaced(path, text):
    """The lab's root takes writes in RAM. The file may be a link to nowhere."""
    aside = path.with_name(f"{path.name}.aside")
    with contextlib.suppress(FileNotFoundError):
        path.rename(aside)
    path.write_text(text)
    try:
        yield
    finally:
        path.unlink()
        with contextlib.suppress(FileNotFoundError):
            aside.rename(path)


@pytest.fixture(scope="module")
def world():
    with own_internet() as it, replaced(Path("/etc/resolv.conf"), f"nameserver {NAME_SERVER}\n"):
        it.records.update({"packages.example.test": [PUBLIC], "other.test": [PUBLIC],
                           "v6.example.test": [PUBLIC_V6], "inner.example.test": [PRIVATE],
                           "xn--bcher-kva.test": [PUBLIC]})
        yield it


@pytest.fixture(scope="module")
def certificate(world, tmp_path_factory):
    return serve_repositories(world, tmp_path_factory.mktemp("site"), PUBLIC, PUBLIC_V6)


@pytest.fixture(scope="module")
def box(open_debian_image, module_hutch, world, certificate):
    """An ordinary user's sandbox named box, which trusts the servers and has one of its own."""
    world.serve(echo, PUBLIC, 7)
    image = add_debian(module_hutch, open_debian_image)
    module_hutch.become(user_with_kvm())
    module_hutch.check("create", "--name", "box", "--image", image,
                       "--allow", "*.Example.test.", "--allow", "b\u00fccher.test",
                       "--publish", f"{HOST_PORT}:81")
    module_hutch.check("exec", "-i", "box", "--", "sh", "-ec", """
        cat >/etc/ssl/certs/ca-certificates.crt
        perl -MIO::Socket -e '$l = IO::Socket::INET->new(LocalPort => 81, Listen => 999);
            exit if fork; close STDOUT; close STDERR; $SIG{PIPE} = "IGNORE";
            while ($c = $l->accept) { print $c "got ", <$c>; close $c }'""", input=certificate)
    return module_hutch


def bash(hutch, name, script):
    done = hutch("exec", name, "--", "bash", "-c", script)
    return done.stdout.decode(), done.stderr.decode()


def gateways(hutch, name):
    return children_of(hutch.inspect(name)["keeper_pid"], "hutch-gateway")


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def is_polling(pid):
    return "poll" in Path(f"/proc/{pid}/wchan").read_text()


def clients_waiting(port):
    return int(subprocess.check_output(["ss", "-Hltn", f"sport = {port}"]).split()[1])


@pytest.mark.kvm
@pytest.mark.x86_64
@pytest.mark.parametrize("is_awaited", [False, True], ids=["idle", "awaited"])
def test_gateway_that_is_stuck_is_killed_before_rm_gives_up_on_the_keeper(hutch, is_awaited):
    hutch.check("create", "--name", "box", *StandIn(hutch).SIZE)
    log, = hutch.home.glob("audits/*")
    with contextlib.ExitStack() as stack:
        guest = stack.enter_context(socket.socket(socket.AF_UNIX))
        guest.connect(f"/proc/{hutch.inspect('box')['monitor_pid']}/root/vsock_1025")
        gateway, = wait_until(lambda: gateways(hutch, "box"), "the gateway")
        os.kill(gateway, signal.SIGSTOP)
        if is_awaited:
            stack.enter_context(hutch.start("policy", "box", "--add", "a.test"))
            wait_until(lambda: "a.test" in log.read_text(), "the keeper to take the change")
        hutch.check("rm", "box")
    assert [record["event"] for record in hutch.audit("box")][-3:] == [
        "gateway_failed", "stopped", "removed"]


@pytest.mark.lab
@pytest.mark.x86_64  # a cross build has no Debian image
class TestSandbox:
    def test_gateway_starts_at_the_first_connection_and_again_after_a_kill(self, box):
        fetch = "curl -sS https://packages.example.test/hello"
        assert gateways(box, "box") == []
        assert box.sh("box", fetch) == "hello"
        subprocess.run(["kill", "-KILL", str(*gateways(box, "box"))], check=True)
        wait_until(lambda: not gateways(box, "box"), "the keeper to see it")
        assert box.sh("box", fetch) == "hello"

    def test_curl(self, box):
        assert box.sh("box", "curl -sS http://PACKAGES.example.test./hello "
                             "https://v6.example.test/hello http://xn--bcher-kva.test/hello"
                      ).split() == ["hello"] * 3

    def test_git(self, box):
        assert box.sh("box", "git clone -q https://packages.example.test/project.git /tmp/project; "
                             "cat /tmp/project/hello") == "hello"

    def test_apt(self, box):
        assert box.sh("box", """
            cd /tmp; rm -f /etc/apt/sources.list.d/*
            echo deb [trusted=yes] http://packages.example.test/debian ./ >/etc/apt/sources.list
            apt-get -qq update; apt-get -qq download hello-test; dpkg-deb -f hello*.deb Package
            """) == "hello-test"

    def test_pip_installs_a_mounted_projects_requirements(self, box, certificate):
        project = box.directory / "project"
        project.mkdir()
        (project / "requirements.txt").write_text("hello\n")
        (project / "pip.conf").write_text("[global]\ncert = /src/certificate\n"
                                          "break-system-packages = 1\nroot-user-action = ignore\n")
        (project / "certificate").write_bytes(certificate)

        assert "Successfully installed hello-1" in box.check(
            "run", "--name", "job", "--image", "debian", "--mount", ".:/src",
            "--allow", "*.example.test", "-e", "PIP_CONFIG_FILE=/src/pip.conf", "--",
            "pip", "install", "--index-url", "https://packages.example.test/simple",
            "-r", "/src/requirements.txt", cwd=project)
        assert {(it["host"], it["port"]) for it in box.audit("job", "connected")} == {
            ("packages.example.test", 443)}

    def test_npm(self, box):
        assert box.sh("box", "mkdir /tmp/node; cd /tmp/node; npm install --silent --no-audit "
                             "--no-update-notifier --no-fund --no-save "
                             "--registry https://packages.example.test/npm/ hello "
                             "--cafile /etc/ssl/certs/ca-certificates.crt; "
                             "cat node_modules/hello/index.js") == "hello"

    def test_each_denial_fails_and_says_which_entry_would_permit_it(self, box, world):
        out, err = bash(box, "box", f"""
            for to in secret.other.test/22 secret.other.test/22 inner.example.test/80 {PUBLIC_V6}/22
            do echo 2>/dev/null >/dev/tcp/$to || echo refused; done
            curl -sk --connect-to ::packages.example.test https://other.test/hello || echo cut""")
        assert out.split() == ["refused"] * 4 + ["cut"]
        assert [line.partition("; to permit it, use ")[2] for line in err.splitlines()] == [
            f"--allow {rule} or run: hutch policy box --add {rule}"
            for rule in ("secret.other.test:22", PRIVATE, f"'[{PUBLIC_V6}]:22'", "other.test")]
        assert not [name for name in world.questions if "other" in name]

    def test_shell_shows_ten_hints_and_says_that_it_leaves_out_the_rest(self, box):
        done = box("shell", "box",
                   input=b"for n in {1..12}; do echo 2>/dev/null >/dev/tcp/$n.denied/80; done")
        *hints, last = done.stderr.decode().splitlines()
        assert [line.split()[-1] for line in hints] == [f"{n}.denied" for n in range(1, 11)]
        assert last == "hutch: any further hints are left out"

    def test_policy_changes_at_once_and_cuts_what_it_no_longer_allows(self, box):
        before = ["*.example.test", "xn--bcher-kva.test"]
        assert box.check("policy", "box", "--add", "Other.test:7").split() == [
            *before, "other.test:7"]
        with box.start("exec", "box", "--", "bash", "-c",
                       "exec 3<>/dev/tcp/other.test/7; echo hi >&3; cat <&3") as command:
            assert command.stdout.readline() == b"hi\n"
            assert "not on the" in box.refusal("policy", "box", "--clear", "--remove", "a.test")
            box.check("policy", "box", "--remove", "other.test.:7")
            assert b"cut a connection to other.test:7" in command.communicate(None, DEADLINE_S)[1]
        assert json.loads(box.check("policy", "box", "--json")) == {"allow": before}
        opened, cut = box.audit("box", "connected", "disconnected")[-2:]
        assert (opened["host"], opened["port"], opened["address"]) == ("other.test", 7, PUBLIC)
        assert (cut["reason"], cut["sent"], cut["received"]) == ("revoked", 3, 3)

    def test_clone_keeps_the_list_and_its_addresses_but_not_the_published_port(self, box):
        address = box.sh("box", "getent ahostsv4 v6.example.test").split()[0]
        box.check("fork", "box", "--name", "child", "--publish", f"{HOST_PORT + 1}:81")

        assert box.sh("child", f"curl -sS -H 'Host: v6.example.test' {address}/hello") == "hello"
        assert box.inspect("child")["publish"] == [{"host_port": HOST_PORT + 1, "guest_port": 81}]
        assert box.check("policy", "child") == box.check("policy", "box")
        for port in (HOST_PORT, HOST_PORT + 1):
            with socket.create_connection(("127.0.0.1", port), DEADLINE_S) as stream:
                stream.sendall(b"x" * 500_000)
                stream.shutdown(socket.SHUT_WR)
                assert read_all(stream) == b"got " + b"x" * 500_000
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((PUBLIC, HOST_PORT))

        box.check("stop", "child")
        [visit] = box.audit("child", "visited")
        assert (visit["port"], visit["received"], visit["sent"]) == (81, 500_000, 500_004)
        assert box.check("policy", "child", "--allow", "a.test") == "a.test"
        assert box.inspect("child")["allow"] == ["a.test"]
        assert "*.example.test" in box.check("policy", "box")

    def test_snapshot_has_the_list_of_its_instant_and_not_of_when_it_was_asked_for(self, box):
        keeper = box.inspect("box")["keeper_pid"]
        box.check("policy", "box", "--add", "other.test:7")
        with contextlib.ExitStack() as stack:
            commands = []
            with stopped(keeper):
                for args in ("policy box --remove other.test:7", "snapshot box it"):
                    commands.append(stack.enter_context(box.start(*args.split())))
                    wait_until(lambda: is_polling(commands[-1].pid), "its request to the keeper")
            assert [it.wait(DEADLINE_S) for it in commands] == [0, 0]

        done = box("run", "--snapshot", "it", "--", "bash", "-c",
                   "for to in other.test/7 packages.example.test/80; do echo >/dev/tcp/$to; "
                   "echo $?; done")
        assert done.stdout.split() == [b"1", b"0"] and b"--allow other.test:7" in done.stderr

    def test_clients_of_a_published_port_beyond_the_limit_wait_their_turn(self, box):
        with contextlib.ExitStack() as stack:
            *others, last = [
                stack.enter_context(socket.create_connection(("127.0.0.1", HOST_PORT), DEADLINE_S))
                for _ in range(VISITS_MAX + 1)]
            wait_until(lambda: clients_waiting(HOST_PORT) <= 1, "the keeper to accept")
            box.sh("box", "true")
            assert clients_waiting(HOST_PORT) == 1
            for stream in (*others, last):
                stream.shutdown(socket.SHUT_WR)
            assert read_all(last) == b"got "

    def test_run_allows_nothing_by_default_and_a_port_in_use_is_refused(self, box):
        done = box("run", "--image", "debian", "--", "curl", "http://packages.example.test/hello")
        assert done.returncode == 7
        assert b"use --allow packages.example.test\n" in done.stderr
        assert f"127.0.0.1:{HOST_PORT}: Address already in use" in box.refusal(
            "run", "--image", "debian", "--publish", f"{HOST_PORT}:80", "--", "true")
