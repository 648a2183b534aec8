"""The audit trail and hutch diff from end to end. The tests share one sandbox, in order."""

import json
import os
import signal
from subprocess import PIPE, check_call, run

import pytest

pytestmark = pytest.mark.linux


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def box(module_hutch, project):
    module_hutch.check("create", "--name", "box", "-e", "KEPT=secret-1", "--mount",
                       f"{project}:/src")
    return module_hutch


def pick(record, *members):
    return tuple(record.get(member) for member in members)


def programs(hutch, name):
    return [record["argv"] for record in hutch.audit(name, "process")]


def test_new_sandbox_differs_in_nothing_from_its_image(box):
    assert box.check("diff", "box", "--json") == "[]"


def test_exec_has_its_arguments_names_of_variables_capped_output_and_end(box):
    script = r"printf 'a\033[2J\377\n' >&2; sleep 0.1; yes | head -c 100000; exit 3"
    assert box("exec", "-e", "TOKEN=secret-2", "box", "--", "sh", "-c", script).returncode == 3
    log = box.audit("box")
    begun, started, error, *output, end = (record for record in log if "exec" in record)
    assert pick(begun, "source", "argv", "variables") == ("host", ["sh", "-c", script],
                                                          ["KEPT", "TOKEN"])
    assert "secret" not in json.dumps(log)
    assert pick(error, "source", "stream", "text") == ("guest", "stderr", "a\x1b[2J\uefff\n")
    kept = "".join(record["text"] for record in output)
    assert 60000 < len(kept) < 65536 and ("y\n" * 50000).startswith(kept) and output[-1]["cut"]
    assert pick(end, "end", "exit_code", "cut_bytes") == ("exited", 3, 100000 - len(kept))
    first = next(record for record in log if record["event"] == "process")
    assert pick(first, "source", "pid", "parent", "argv") == ("guest", started["pid"], 1,
                                                              begun["argv"])


def test_every_process_is_there_with_its_parent_and_whole_arguments(box):
    box.sh("box", r"""cd /tmp; for i in $(seq 30); do /bin/true short $i; done
        long=$(seq -s ' ' 20000)
        (/bin/true long "$long" '' "$(printf '"\n\377')" "$long"; :); :""")
    log = box.audit("box", "process", "fork", "loss")
    shell = next(r for r in log if "seq 30" in r.get("argv", [""])[-1])
    short = [r for r in log if r.get("argv", [])[:2] == ["/bin/true", "short"]]
    assert [pick(r, "parent", "uid", "directory") + (r["argv"][2],) for r in short] == [
        (shell["pid"], 0, "/tmp", str(number)) for number in range(1, 31)]
    text = " ".join(map(str, range(1, 20001)))
    [long] = (r for r in log if r.get("argv", [])[:2] == ["/bin/true", "long"])
    assert long["argv"][2:] == [text, "", '"\n\uefff', text]
    forks = {r["pid"]: r["parent"] for r in log if r["event"] == "fork"}
    assert forks[long["parent"]] == shell["pid"]
    assert "seq" in {record.get("name") or record.get("argv", [""])[0] for record in log}
    assert "loss" not in {record["event"] for record in log}


def test_failure_is_from_the_side_that_failed(box):
    box("exec", "box", "--", "no-such-program")
    with open("/dev/full", "wb") as full:
        box("exec", "box", "--", "echo", stdout=full)
    assert [pick(record, "end", "source") for record in box.audit("box", "exit")[-2:]] == [
        ("failed", "guest"), ("failed", "host")]


def test_orphan_has_its_true_parent_and_its_user(box):
    box.check("exec", "-u", "1234", "box", "--", "sh", "-c",
              "( (sleep 0.3; exec /bin/true orphan) & ) | cat")
    [orphan] = (r for r in box.audit("box", "process") if r["argv"] == ["/bin/true", "orphan"])
    assert orphan["uid"] == 1234
    assert orphan["parent"] in [record["pid"] for record in box.audit("box", "fork")]


def test_files_copies_denials_policy_and_limits_are_the_hosts_records(box, project):
    box("exec", "box", "--", "sh", "-c", "cd /src; echo hi >draft; mv draft final; echo >.env; "
                                         "nc denied.test 443 </dev/null")
    box.check("cp", "box:/src/final", "copy", cwd=project)
    box.check("policy", "box", "--add", "allowed.test")
    assert box("exec", "--timeout", "200ms", "box", "--", "sleep", "100").returncode == 124
    log = [record for record in box.audit("box") if record["source"] == "host"]
    last = {record["event"]: record for record in log}
    assert [pick(r, "change", "path", "new_path") for r in log if r["event"] == "file"] == [
        ("created", "/src/draft", None), ("written", "/src/draft", None),
        ("renamed", "/src/draft", "/src/final")]
    assert pick(last["file_denied"], "path", "reason") == ("/src/.env", "hidden")
    assert pick(last["denied"], "host", "port", "reason") == ("denied.test", 443, "not_allowed")
    assert pick(last["copy"], "direction", "from", "to") == ("out", "/src/final", f"{project}/copy")
    assert pick(last["copied"], "files", "bytes") == (1, 3)
    assert last["policy"]["allow"] == ["allowed.test"]
    assert (last["limit"]["limit"], last["exit"]["end"]) == ("time", "timed_out")


def test_guest_goes_on_while_its_keeper_is_stuck_and_loss_is_counted(box):
    script = """long=$(seq -s ' ' 20000); echo ready; read _
        for i in $(seq 12); do /bin/true flood "$long" "$long" "$long" "$long" "$long"; done
        sleep 0.5; echo done"""
    keeper = box.inspect("box")["keeper_pid"]
    with box.start("exec", "-i", "box", "--", "sh", "-c", script, stdin=PIPE) as command:
        assert command.stdout.readline() == b"ready\n"
        box.audit("box")
        os.kill(keeper, signal.SIGSTOP)
        try:
            command.stdin.close()
            assert command.stdout.readline() == b"done\n"
        finally:
            os.kill(keeper, signal.SIGCONT)
    log = box.audit("box", "process", "loss")
    kept = sum(record.get("argv", [])[1:2] == ["flood"] for record in log)
    losses = [record for record in log if record["event"] == "loss"]
    assert {pick(record, "source", "what") for record in losses} == {("guest", "processes")}
    assert 0 < kept < 12 <= kept + sum(record["count"] for record in losses)


@pytest.mark.lab
def test_what_a_full_disk_refuses_is_counted_though_it_stays_full(hutch, tmp_path):
    audits = hutch.home / "audits"
    audits.mkdir(parents=True)
    check_call(["mount", "-t", "tmpfs", "-o", "size=256k", "none", audits])
    try:
        hutch.check("create", "--name", "full", "--mount", f"{tmp_path}:/src")
        assert run(["cp", "/dev/zero", audits], stderr=PIPE).returncode == 1
        hutch("exec", "full", "--", "sh", "-c", "cd /src; mkdir $(seq 200)")
        assert b"is the host's disk full?" in hutch("audit", "full").stderr
        hutch.check("stop", "full")
        log = hutch.audit("full")
    finally:
        check_call(["umount", "--lazy", audits])
    kept = sum(record["event"] == "file" for record in log)
    assert kept < 200 <= kept + sum(record.get("count", 0) for record in log)
    assert log[-1]["event"] == "stopped"


def test_diff_lists_what_differs_and_not_what_was_only_touched(box):
    image = box.sh("box", "find /usr/sbin").split()
    box.sh("box", r"""mkdir -p /new/deep; echo >/new/deep/"$(printf 'a\n\033b')"
        touch /bin/busybox; rm /bin/vi; ln -sf other /bin/sed; chmod 600 /etc/passwd
        echo '10.0.0.1 mine' >>/etc/hosts; mv /usr/sbin /usr/moved
        mv /etc /old; mkdir /etc; cp -a /old/* /etc; rm -r /old /etc/group""")
    assert sorted(box.check("diff", "box").splitlines()) == sorted([
        "A /new", "A /new/deep", r"A /new/deep/a\n\x1bb", "D /bin/vi", "C /bin/sed",
        "C /etc/passwd", "C /etc/hosts", "D /etc/group", *(f"D {path}" for path in image),
        *(f"A {path.replace('sbin', 'moved')}" for path in image)])
    assert dict(change="added", type="file", path="/new/deep/a\n\x1bb") in json.loads(
        box.check("diff", "--json", "box"))


def test_clones_have_logs_of_their_own_that_outlive_them_and_their_name(box, project):
    run = ["run", "--name", "job", "--snapshot", "saved", "--mount", f"{project}:/src"]
    box.check("snapshot", "box", "saved")
    box.check(*run, "--", "/bin/true", "first")
    box.check(*run, "--no-process-audit", "--", "true")
    first, second = box.check("audits", "ls", "-q", "job").split()
    assert programs(box, first) == [["/bin/true", "first"]]
    assert pick(box.audit(first)[0], "event", "parent", "snapshot") == ("created", "box", "saved")
    assert box.audit("job") == box.audit(second)
    assert {log.stat().st_mode & 0o777 for log in box.home.glob("audits/*")} == {0o600}
    assert [record["event"] for record in box.audit("job")] == [
        "created", "untraced", "started", "exec", "exec_started", "exit", "stopped", "removed"]
    assert box.check("audits", "prune").split() == [first, second]


def test_follow_sees_the_last_process_and_ends_when_the_sandbox_stops(box):
    box.sh("box", """{ (trap '/bin/true farewell; exit' TERM; echo; exec >/dev/null 2>&1
                        sleep 1000 & wait) & } | read _""")
    with box.start("audit", "--follow", "--json", "box") as follower:
        assert json.loads(follower.stdout.readline())["event"] == "created"
        for command in ("pause", "resume", "stop"):
            box.check(command, "box")
        log = [json.loads(line) for line in follower.stdout]
        assert follower.wait() == 0
    assert ["/bin/true", "farewell"] in [record.get("argv") for record in log]
    assert [record["event"] for record in log if record["source"] == "host"][-3:] == [
        "paused", "resumed", "stopped"]
