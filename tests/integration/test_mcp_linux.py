"""hutch mcp, with real guests. test_mcp_sdk.py has an ordinary conversation."""

import base64
import os
import random
import signal

import pytest

from harness.mcp import serve
from harness.monitor import DEADLINE_S, wait_until

pytestmark = pytest.mark.linux

OUTPUT_MAX = 1000


def names(client, kind="sandboxes"):
    return [item.get("snapshot") or item["sandbox"] for item in client.call("list")[kind]]


def test_kill_9_of_the_servers_group_leaves_nothing(hutch):
    with serve(hutch, start_new_session=True) as client:
        box = client.call("create")["sandbox"]
        client.call("snapshot", sandbox=box)
        client.begin("exec", sandbox=box, command="sleep 1000")
        client.begin("create")
        assert names(client) == [box] and len(hutch.litter()) >= 2
        os.killpg(client.process.pid, signal.SIGKILL)
        client.process.wait(DEADLINE_S)
    wait_until(lambda: not hutch.processes(), "the server's processes to end")
    assert hutch.litter() == []


def test_signal_ends_the_server_only_when_all_is_gone(hutch):
    with serve(hutch, "--max-sandboxes", "2") as client:
        client.cancel(client.begin("create"))
        box = client.call("create")["sandbox"]
        assert names(client) == [box] and client.unclaimed == {}
        client.begin("fork", sandbox=box)
        client.ask("ping")
        client.process.terminate()
        assert client.process.wait(DEADLINE_S) == 128 + signal.SIGTERM
    assert (hutch.processes(), hutch.litter()) == ([], [])


def test_request_that_a_keeper_has_not_read_keeps_no_draft(hutch):
    with serve(hutch) as client:
        box = client.call("create")["sandbox"]
        keeper = hutch.inspect(box)["keeper_pid"]
        os.kill(keeper, signal.SIGSTOP)
        try:
            call = client.begin("fork", sandbox=box)
            wait_until(lambda: any(hutch.home.glob("tmp/*")), "the fork's draft")
            client.cancel(call)
            wait_until(lambda: not any(hutch.home.glob("tmp/*")), "the draft to be deleted")
        finally:
            os.kill(keeper, signal.SIGCONT)
        assert client.call("exec", sandbox=box, command="echo on")["stdout"] == "on\n"


class TestOneServer:
    @pytest.fixture(scope="class")
    def project(self, tmp_path_factory):
        directory = tmp_path_factory.mktemp("project")
        (directory / "docs").mkdir()
        (directory / "docs/page").write_text("shared")
        (directory / ".env").write_text("hidden")
        return directory

    @pytest.fixture(scope="class")
    def client(self, module_hutch, project):
        with serve(module_hutch, f"--mount={project}:/src", f"--mount={project}/docs:/docs:ro",
                   "--allow=a.example", "-w", "/tmp", "-e", "GIVEN=yes", "--max-sandboxes=2",
                   "--max-snapshots=1", f"--max-output={OUTPUT_MAX}",
                   env=module_hutch.env | {"PRIVATE": "secret"}) as client:
            yield client
        assert (module_hutch.processes(), module_hutch.litter()) == ([], [])

    @pytest.fixture(scope="class")
    def box(self, client):
        return client.call("create")["sandbox"]

    def test_command_has_its_context_and_nothing_of_the_hosts(self, client, box):
        script = 'cat; echo $GIVEN $OWN ${PRIVATE-unset} $PWD >&2; exit 125'
        assert client.call("exec", sandbox=box, command=script, stdin="a\0é", env={"OWN": "1=2"},
                           workdir="/etc") == dict(exit_code=125, stdout="a\0é",
                                                   stderr="yes 1=2 unset /etc\n")

    def test_long_output_keeps_both_ends_and_any_output_is_utf8(self, client, box):
        result = client.call("exec", sandbox=box, command=r"cat; printf 'a\377b' >&2",
                             stdin="<" + "é" * 100000 + ">")
        assert result["stdout"] == f"<{'é' * 249}\n[hutch: 199004 bytes cut]\n{'é' * 249}>"
        assert result["stderr"] == "a\ufffdb"

    def test_time_limit_returns_the_output_so_far(self, client, box):
        # On a busy host, a short limit can be up before the command has begun.
        for seconds in (1, 4, 16, 64):
            result = client.outcome(client.begin("exec", sandbox=box, timeout_seconds=seconds,
                                                 command="echo begun; sleep 1000"), is_error=True)
            assert result["exit_code"] == 124 and f"time limit of {seconds} s" in result["error"]
            if result["stdout"]:
                break
        assert result["stdout"] == "begun\n"

    def test_calls_overlap_and_a_cancelled_one_loses_all_its_processes(self, client, box):
        id = client.begin("exec", sandbox=box, command="""
            setsid sh -c 'trap "" TERM; echo $$ >pid; exec sleep 1000' & wait""")
        pid = client.sh(box, "until [ -s pid ]; do sleep 0.1; done; cat pid")
        client.notify("tools/call", id=id, params=dict(name="list"))
        assert "under way" in client.response(id)["error"]["message"]
        client.cancel(id)
        client.sh(box, f"while [ -d /proc/{pid} ]; do sleep 0.1; done")
        assert client.unclaimed == {}

    def test_binary_file_passes_whole_in_pieces(self, client, box):
        data = random.Random(1).randbytes(OUTPUT_MAX + 501)
        place = dict(sandbox=box, path="-new dir/$(x)/'file", base64=True)
        encoded = base64.encodebytes(data).decode()
        assert client.call("write_file", content=encoded, **place) == dict(bytes=len(data))
        assert "not base64" in client.refusal("write_file", content="!", **place)
        first = client.call("read_file", **place)
        rest = client.call("read_file", offset=first["next_offset"], **place)
        assert (first["cut"], rest["cut"]) == (True, False)
        assert base64.b64decode(first["content"]) + base64.b64decode(rest["content"]) == data

    def test_text_is_cut_between_characters_and_bad_bytes_are_counted(self, client, box, project):
        (project / "text").write_bytes(b"\xff" + "é".encode() * OUTPUT_MAX)
        assert client.call("read_file", sandbox=box, path="/src/text") == dict(
            content="\ufffd" + "é" * 499, cut=True, next_offset=999, replaced_bytes=1)

    def test_paths_are_the_guests_and_meet_the_mounts_rules(self, client, box, project):
        client.call("write_file", sandbox=box, path="/src/new", content="é\0")
        assert (project / "new").read_text() == "é\0"
        for path in ("/src/.env", f"{project}/docs/page"):
            assert "no such file" in client.refusal("read_file", sandbox=box, path=path).lower()
        assert "not a regular file" in client.refusal("read_file", sandbox=box, path="/dev/zero")
        assert "Read-only" in client.refusal("write_file", sandbox=box, path="/docs/a", content="")

    def test_mount_cannot_be_led_elsewhere_by_a_link(self, client, box, project):
        (project / "docs").rename(project / "moved")
        (project / "docs").symlink_to(project / "moved")
        try:
            assert "leads elsewhere" in client.refusal("create")
        finally:
            (project / "docs").unlink()
            (project / "moved").rename(project / "docs")

    def test_clone_has_the_same_grant_and_counts_until_it_ends(self, client, box, module_hutch):
        saved = client.call("snapshot", sandbox=box)["snapshot"]
        assert "limit on snapshots is 1" in client.refusal("snapshot", sandbox=box)
        assert "no sandbox" in client.refusal("fork", sandbox=saved)
        making = client.begin("create", snapshot=saved)
        assert "limit on sandboxes is 2" in client.refusal("fork", sandbox=box)
        assert client.call("remove", name=saved) == dict(removed=saved)
        clone = client.outcome(making)["sandbox"]
        assert client.sh(clone, "echo $GIVEN; cat /docs/page") == "yes\nshared"
        assert module_hutch.inspect(clone)["allow"] == module_hutch.inspect(box)["allow"] != []

        os.kill(module_hutch.inspect(clone)["keeper_pid"], signal.SIGKILL)
        wait_until(lambda: names(client) == [box], "the server to notice")
        assert names(client, "snapshots") == [] and list(module_hutch.states()) == [box]
